from kubetune_dashboard.data import runs


def test_the_least_recently_used_cache_is_evicted_at_the_memory_limit(start_search, monkeypatch):
    storage = start_search().run_trials(3).storage
    reader = runs.RunReader()
    caches = {location: reader.read_run(storage, location).cache for location in "abc"}
    for cache in caches.values():
        cache.history.update_table(storage)
    monkeypatch.setattr(runs, "MAX_CACHE_BYTES", 2 * caches["a"].history.byte_count)
    assert reader.read_run(storage, "a").cache is caches["a"]
    assert reader.read_run(storage, "c").cache is caches["c"]
    assert reader.read_run(storage, "b").cache is not caches["b"]
