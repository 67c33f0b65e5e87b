-- A source's cell as an audit reads it: trimmed, in lower case, and null where it stands for a missing value.
CREATE MACRO tidy_label(cell) AS regexp_replace(
    lower(trim(regexp_replace(
        nfc_normalize(regexp_replace(
            CASE WHEN strlen(cell) = length(cell) THEN cell ELSE translate(cell, $WIDE, $NARROW) END,
            $INVISIBLE, '', 'g'
        )),
        '[_\s\pZ\x0b\x1c-\x1f\x85]+', ' ', 'g'
    ))),
    $WHOLE_NUMBER, '\1'
);

CREATE MACRO clean_label(cell) AS
CASE WHEN tidy_label(cell::VARCHAR) NOT IN ($UNLABELLED) THEN tidy_label(cell::VARCHAR) END
