import subprocess


def certify(authority, key, *options):
    subprocess.run(["ssh-keygen", "-q", "-s", authority, "-I", "test", *options, f"{key}.pub"], check=True)
    return key.with_name(f"{key.name}-cert.pub")
