"""The environment variables through which the operator and the local runner configure a worker."""

STORAGE_VARIABLE = "KUBETUNE_STORE"
THREADS_VARIABLE = "KUBETUNE_THREADS"
# The directory of the files that `kubetune submit` has uploaded.
CODE_VARIABLE = "KUBETUNE_CODE"
# The spec's URLs with their passwords and signatures, which a run directory does not store.
URLS_VARIABLE = "KUBETUNE_URLS"
