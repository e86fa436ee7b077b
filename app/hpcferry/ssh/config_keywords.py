"""What HPC Ferry does with each keyword of `ssh_config`. Every keyword is in exactly one of the four groups here."""

from collections.abc import Mapping, Sequence

_OFF = ("", "none", "no", "false")

# Both transports do what these keywords say.
HONORED = (
    *("Host", "Match", "Include", "Tag", "IgnoreUnknown", "RefuseConnection"),
    *("HostName", "Port", "User", "ProxyCommand", "ProxyJump", "ConnectTimeout", "ConnectionAttempts"),
    *("CanonicalizeHostname", "CanonicalDomains", "CanonicalizeFallbackLocal", "CanonicalizeMaxDots"),
    "CanonicalizePermittedCNAMEs",
    *("UserKnownHostsFile", "GlobalKnownHostsFile", "HostKeyAlias", "HashKnownHosts"),
    *("Ciphers", "MACs", "KexAlgorithms", "HostKeyAlgorithms", "PubkeyAcceptedAlgorithms", "CASignatureAlgorithms"),
    *("RequiredRSASize", "Compression", "RekeyLimit"),
    *("IdentityFile", "CertificateFile", "IdentitiesOnly", "IdentityAgent", "PreferredAuthentications"),
    *("PasswordAuthentication", "KbdInteractiveAuthentication", "KbdInteractiveDevices", "NumberOfPasswordPrompts"),
    *("SendEnv", "SetEnv"),
    # These choose the openssh transport when there is a ticket, a security key, a master or a host-based login to use.
    *("GSSAPIAuthentication", "GSSAPIKeyExchange", "GSSAPIDelegateCredentials", "GSSAPIClientIdentity"),
    *("GSSAPIServerIdentity", "GSSAPIKexAlgorithms", "GSSAPIRenewalForcesRekey", "GSSAPITrustDns"),
    *("SecurityKeyProvider", "ControlPath", "HostbasedAcceptedAlgorithms", "EnableSSHKeysign"),
    "UseKeychain",  # on macOS, it chooses Apple's ssh for a key that has a passphrase
)

# These keywords choose the openssh transport, unless they have one of the values given here. "#" stands for a number.
NEED_OPENSSH = {
    "AddKeysToAgent": (*_OFF, "yes", "true", "confirm", "confirm #", "#"),
    "AddressFamily": ("any",),
    "BindAddress": _OFF,
    "BindInterface": _OFF,
    "HostbasedAuthentication": _OFF,
    "KnownHostsCommand": _OFF,
    "PKCS11Provider": _OFF,
    "ProxyUseFdpass": _OFF,
    "PubkeyAuthentication": (*_OFF, "yes", "true", "unbound"),
    "RevokedHostKeys": _OFF,
    "VerifyHostKeyDNS": _OFF,
    "VersionAddendum": _OFF,
}

# Any other value of these keywords is overruled on purpose. The test of a connection says so.
OVERRULED = {
    "BatchMode": _OFF,  # questions are asked if somebody is there
    "CheckHostIP": _OFF,  # a host key is checked by the host's name alone
    "FingerprintHash": ("sha256",),
    "ForwardAgent": _OFF,
    "NoHostAuthenticationForLocalhost": _OFF,
    "StrictHostKeyChecking": ("ask", "yes", "true"),  # a new key is never trusted without a question
}

NO_BEARING = (
    # Terminals and commands
    *("RequestTTY", "RemoteCommand", "SessionType", "StdinNull", "ForkAfterAuthentication", "EscapeChar"),
    *("EnableEscapeCommandline", "ObscureKeystrokeTiming", "LocalCommand", "PermitLocalCommand"),
    # Forwarding
    *("LocalForward", "RemoteForward", "DynamicForward", "ClearAllForwardings", "ExitOnForwardFailure"),
    *("GatewayPorts", "PermitRemoteOpen", "StreamLocalBindMask", "StreamLocalBindUnlink", "Tunnel", "TunnelDevice"),
    *("ForwardX11", "ForwardX11Timeout", "ForwardX11Trusted", "XAuthLocation"),
    # What ssh prints
    *("LogLevel", "LogVerbose", "SyslogFacility", "VisualHostKey", "WarnWeakCrypto"),
    # HPC Ferry watches its connections itself
    *("ServerAliveInterval", "ServerAliveCountMax", "TCPKeepAlive", "ChannelTimeout"),
    *("ControlMaster", "ControlPersist"),  # a running master is used, but none is started for other programs
    "IPQoS",  # a hint for routers
    "UpdateHostKeys",  # known_hosts is never rewritten
    # Current OpenSSH ignores these too
    *("Protocol", "Cipher", "CompressionLevel", "FallBackToRsh", "UseRsh", "UseRoaming", "UsePrivilegedPort"),
    *("RhostsAuthentication", "RhostsRSAAuthentication", "RSAAuthentication", "KerberosAuthentication"),
    *("KerberosTGTPassing", "AFSTokenPassing", "GlobalKnownHostsFile2", "UserKnownHostsFile2", "UseBlacklistedKeys"),
)

OLD_NAMES = {
    "challengeresponseauthentication": "kbdinteractiveauthentication",
    "dsaauthentication": "pubkeyauthentication",
    "hostbasedkeytypes": "hostbasedacceptedalgorithms",
    "identityfile2": "identityfile",
    "keepalive": "tcpkeepalive",
    "protocolkeepalives": "serveraliveinterval",
    "pubkeyacceptedkeytypes": "pubkeyacceptedalgorithms",
    "rsaminsize": "requiredrsasize",
    "setuptimeout": "serveraliveinterval",
    "skeyauthentication": "kbdinteractiveauthentication",
    "smartcarddevice": "pkcs11provider",
    "tisauthentication": "kbdinteractiveauthentication",
}

KNOWN = frozenset(keyword.lower() for keyword in (*HONORED, *NEED_OPENSSH, *OVERRULED, *NO_BEARING))


def current_name(keyword: str) -> str:
    """Returns a keyword in lower case, under the name that current OpenSSH has for it."""
    return OLD_NAMES.get(keyword.lower(), keyword.lower())


def in_effect(group: Mapping[str, Sequence[str]], options: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    """Returns the keywords of a group that are set to a value which the group does not list."""

    def form(value: str) -> str:
        return " ".join("#" if word[0].isdigit() else word for word in value.lower().split())

    set_values = ((keyword, options[keyword.lower()][0]) for keyword in group if keyword.lower() in options)
    return tuple(keyword for keyword, value in set_values if form(value) not in group[keyword])
