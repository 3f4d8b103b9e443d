from kubetune_dashboard.presenters import create_presenter


def test_the_status_explains_why_no_worker_is_running(start_search, read_run):
    search = start_search(worker_count=1).run_trials(1)
    search.storage.deregister_worker("worker-0")
    assert "No worker is alive" in create_presenter(read_run(search)).render_status()
    search.update_record(spec=search.spec.model_copy(update={"suspend": True}))
    assert "The search is suspended" in create_presenter(read_run(search)).render_status()
