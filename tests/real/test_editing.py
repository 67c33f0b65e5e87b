from support import rows

import clipbias_flows as jobs


def test_gradient_debiasing_gives_a_real_face_back(shared, lake):
    jobs.edit(queries=["carpenter"], samples=1, methods=["none", "gradient"], steps=15, lake=lake)
    query = "SELECT identity_distance, lpips, profession_gain FROM edits ORDER BY method"
    (identity, _, gain), (plain_identity, plain_lpips, _) = rows(lake, query)
    assert identity < plain_identity and plain_lpips > 0.1 and gain > 0
