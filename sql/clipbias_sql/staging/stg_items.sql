-- One row: an image or a caption that is in its dataset, under one model.
SELECT * REPLACE (attributes::JSON AS attributes)
FROM lake_embeddings
WHERE in_dataset
