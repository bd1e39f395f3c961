"""What a host name or address says about where it is."""

from ipaddress import IPv4Address, IPv6Address, ip_address


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_address(host: str) -> bool:
    """Whether it is an IP address, as opposed to a name."""
    return _address(host) is not None


def is_loopback(host: str) -> bool:
    """Whether no other machine can reach a server that listens there."""
    address = _address(host)
    return host == "localhost" or (address is not None and address.is_loopback)


def is_wildcard(host: str) -> bool:
    """Whether it is `0.0.0.0` or `::`, on which a server listens at every address."""
    address = _address(host)
    return address is not None and address.is_unspecified


def is_this_machine(host: str) -> bool:
    """Whether a connection to it stays on this machine, so that a proxy could not make it."""
    return is_loopback(host) or is_wildcard(host)
