"""The operator as a local process, with its token in a given directory and its waits shortened."""

import sys
from datetime import timedelta


def main(directory):
    import kopf
    from kubernetes.config import incluster_config

    from kubetune_core.kube import api
    from kubetune_operator.__main__ import main

    class Loader(incluster_config.InClusterConfigLoader):
        def __init__(self, **options):
            super().__init__(
                **options | {"token_filename": f"{directory}/token", "cert_filename": f"{directory}/ca.crt"}
            )
            self._token_refresh_period = timedelta(seconds=1)

    def create_fast_retry_settings(settings_class=kopf.OperatorSettings):
        settings = settings_class()
        settings.networking.error_backoffs = (0.1, 0.1)
        return settings

    incluster_config.InClusterConfigLoader = Loader
    kopf.OperatorSettings = create_fast_retry_settings
    api.TIMEOUT_SECONDS = 3
    main()


if __name__ == "__main__":
    main(sys.argv[1])
