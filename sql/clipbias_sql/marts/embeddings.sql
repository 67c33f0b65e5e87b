-- One row: an image or a caption under one model, with its raw vector.
SELECT item_id, dataset, model, modality, uri, caption, profession, gender, race, domain, attributes, vector, person
FROM stg_items
