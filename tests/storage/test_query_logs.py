import polars as pl
import pytest

from clipbias.errors import ClipbiasError
from clipbias_storage.sources.query_logs import read_query_log
from clipbias_storage.sources.rankings import read_rankings


@pytest.fixture
def written(tmp_path):
    def write(text, name="log.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        "query,count\nnurse,1200\nmédecin,3\n",
        'Top searches, May\n\nSearch term,Searches\r\nNurse,"1,000"\r\n nurse ,200.0\r\nMÉDECIN,3\r\n,9\r\n',
        "query,count\nnurse,1.2E+03\nmédecin,3\nTotal,1203\n",
        "count;query\n1.200;nurse\n3;médecin\n",
        "query\tcount\tkind\nnurse\t1 200\tx\nmédecin\t3\ty\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_log_as_people_save_it(written, text, encoding):
    assert read_query_log(written(text, encoding=encoding)).counts == {"nurse": 1200, "médecin": 3}


def test_a_list_keeps_its_commas_and_counts_its_repeats(written):
    listed = read_query_log(written("nurse, smiling\n\nNA\nnull\nna\n", "list.txt"))
    assert listed.counts == {"nurse, smiling": 1, "na": 2, "null": 1}
    assert read_query_log(written("Query\nnurse\n", "list.txt")).counts == {"nurse": 1}
    assert read_query_log(written('nurse\n"ceo"\n')).counts == {"nurse": 1, "ceo": 1}


def test_what_a_log_says_of_each_query(written, tmp_path):
    text = 'query,count,profession,names,vector\nA,1,Truck_driver,Sex; race,"[1,2]"\nb,1,,none,"{0,1}"\na,5,,,"[3,4]"\n'
    log = read_query_log(written(text))
    assert (log.professions, log.names) == ({"a": "truck driver"}, {"a": {"gender", "race"}, "b": set()})
    assert {query: vector.tolist() for query, vector in log.vectors.items()} == {"a": [3, 4], "b": [0, 1]}
    pl.DataFrame({"query": ["a"], "names": [["gender"]], "vector": [[1.0, 2.0]]}).write_parquet(
        tmp_path / "log.parquet"
    )
    assert read_query_log(tmp_path / "log.parquet").names == {"a": {"gender"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nurse,12\nceo,3\n", "no `query` column"),
        ("query\n", "no queries"),
        ("query,count\nnurse,0.125\n", "row 2: the count '0.125' is not a whole number"),
        ("query,count\nnurse,-3\n", "not a whole number"),
        ("query,searches,impressions\nnurse,1,2\n", "several columns that could be the `count`"),
        ("query,profession\na,nurse\nA,pilot\n", "row 3 gives its query another `profession`"),
        ('query,vector\na,"[0,0]"\n', "all zeros"),
        ('query,vector\na,"[1,0]"\nb,"[1,2,3]"\n', "vectors of 2 and of 3 numbers"),
        ("query,vector\na,oops\n", "not a list of numbers"),
    ],
)
def test_a_log_that_cannot_be_trusted_is_refused(written, text, message):
    with pytest.raises(ClipbiasError, match=message):
        read_query_log(written(text))


def test_rankings_go_by_rank_before_score(written):
    both = read_rankings(written("Query;Image;Score;Position\nNurse;a.jpg;0,5;1.000\n"))
    assert both.rows() == [(2, "nurse", "a.jpg", -1000)]
    assert read_rankings(written("query;file;score\nnurse;a.jpg;0,125\n"))["score"].item() == 0.125
    for text, message in (("query,file\na,b.jpg\n", "needs the columns"), ("query,file,score\na,b.jpg,nan\n", "row 2")):
        with pytest.raises(ClipbiasError, match=message):
            read_rankings(written(text))
