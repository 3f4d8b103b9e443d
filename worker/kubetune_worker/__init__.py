"""The worker: data, learners, samplers, schedules, stop rules and the loop that joins them."""
