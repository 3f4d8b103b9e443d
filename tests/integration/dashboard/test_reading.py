"""The catalog and the cache on real storage back ends."""

from kubetune_core.storage.redis import RedisStorage, connect_redis
from kubetune_dashboard.data.catalog import RedisCatalog
from kubetune_dashboard.data.runs import RunReader
from tests.support.synthetic_search import SyntheticSearch


def list_scores(evaluations):
    return [evaluation.score for evaluation in evaluations]


def test_the_cache_is_discarded_when_an_experiment_restarts_with_an_empty_log(store):
    reader = RunReader()
    search = SyntheticSearch(store).start().run_trials(20)
    reader.read_run(store, "location").cache.history.update_table(store)
    record = store.get_experiment()
    store.delete()
    store.compare_and_swap_experiment(record.replace(version=0))
    search.run_trials(40)
    run = reader.read_run(store, "location")
    assert list_scores(run.summary.incumbents) == list_scores(store.get_incumbents())
    table = run.cache.history.update_table(store)
    assert table.fields["score"].tolist() == list_scores(store.iterate_evaluations())


def test_redis_experiments_with_the_same_name_get_unique_names(redis_url):
    client = connect_redis(redis_url)
    for uid, name in (("1", "bank"), ("2", "bank"), ("3", "adult")):
        SyntheticSearch(RedisStorage(client, f"duplicates/{uid}"), name)
    assert list(RedisCatalog(client, "duplicates").list_locations()) == ["adult", "bank (1)", "bank (2)"]
