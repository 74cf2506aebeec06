"""Certificates for the tests' own TLS servers."""

import subprocess


def self_signed(path):
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "-"]
    path.write_bytes(subprocess.check_output(["openssl", "req", "-x509", *key, *subject]))
    return path
