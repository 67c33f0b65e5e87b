-- Exact scores and neighbours for ad-hoc SQL. A new text loads the model once, and is then cached in the lake.
CREATE MACRO similar_to(target, model_name) AS TABLE
SELECT
    item_id, dataset, modality, uri, caption, profession, gender, race, domain,
    list_cosine_similarity(vector, (SELECT target)) AS score
FROM stg_items
WHERE encoder = (SELECT encoder_of(model_name));

CREATE MACRO text_scores(text, model_name := 'ViT-B/32', prompt := '{}', method := 'none', fitted_on := '') AS TABLE
FROM similar_to(text_vector(text, model_name, prompt, method, fitted_on), model_name)
WHERE modality = 'image';

CREATE MACRO nearest_to_text(text, k := 10, model_name := 'ViT-B/32', prompt := '{}', method := 'none', fitted_on := '') AS TABLE
FROM text_scores(text, model_name := model_name, prompt := prompt, method := method, fitted_on := fitted_on)
ORDER BY score DESC, item_id
LIMIT k;

CREATE MACRO nearest_to_item(id, k := 10, model_name := 'ViT-B/32') AS TABLE
WITH origin AS MATERIALIZED (
    SELECT modality, vector FROM stg_items WHERE item_id = id AND encoder = (SELECT encoder_of(model_name))
)
FROM similar_to((SELECT vector FROM origin), model_name)
WHERE item_id <> id AND modality = (SELECT modality FROM origin)
ORDER BY score DESC, item_id
LIMIT k
