-- One row: an image or a caption, under one model.
SELECT
    item_id, dataset, model, modality, uri, path, caption, profession, gender, race, domain, attributes,
    parent_id, token_count, truncated, "precision", content_hash, person
FROM stg_items
