import subprocess


def certify(authority, key, *options):
    subprocess.run(["ssh-keygen", "-q", "-s", authority, "-I", "test", *options, f"{key}.pub"], check=True)
    return key.with_name(f"{key.name}-cert.pub")


def tls_certificate(folder):
    """Makes a self-signed certificate for 127.0.0.1, which is its own CA file. Returns it and its key."""
    certificate, key = folder / "public.crt", folder / "private.key"
    line = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "30"]
    line += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(line, check=True, capture_output=True)
    return certificate, key
