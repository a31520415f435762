"""Loads credentials from KUBECONFIG, or else from this pod's service account."""

import os
import ssl

from kubernetes import client, config


class NoCluster(Exception):
    pass


def load_configuration() -> client.Configuration:
    """Never falls back to ~/.kube/config: a controller started by mistake must not find a real cluster."""
    configuration = client.Configuration()
    try:
        if path := os.environ.get("KUBECONFIG"):
            config.load_kube_config(path, client_configuration=configuration, persist_config=False)
        else:
            config.load_incluster_config(configuration)
    except config.ConfigException as error:
        raise NoCluster(f"{error} Run this in a pod, or set KUBECONFIG.") from error
    return configuration


def tls(configuration: client.Configuration) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    if not configuration.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    return context


def authorization(configuration: client.Configuration) -> str | None:
    """The Authorization header. The library reloads a rotated token."""
    value: str | None = configuration.auth_settings().get("BearerToken", {}).get("value")
    return value
