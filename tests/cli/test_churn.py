from tests.churn import Churn


def test_dataset_equals_its_table_after_changes_slow_commits_and_kills(forebay, source_db):
    churn = Churn(forebay, source_db, seed=4)

    churn.play(kills=5)

    assert churn.faults() == {"current": [], "history": []}
