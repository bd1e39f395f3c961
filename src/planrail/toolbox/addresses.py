"""Which addresses a model may send a request to."""

import re
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from planrail.errors import UsageError

_CARRY_IPV4 = (IPv6Network("::ffff:0:0/96"), IPv6Network("64:ff9b::/96"))
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# `is_global` is true of these in some Python versions: protocol assignments, and Azure's platform address.
_NOT_PUBLIC = (IPv4Network("192.0.0.0/24"), IPv4Network("168.63.129.16/32"))


def _unwrapped(address: str) -> IPv4Address | IPv6Address:
    """An IPv6 address that only carries an IPv4 one is judged as that."""
    parsed = ip_address(address)
    if isinstance(parsed, IPv6Address):
        if any(parsed in network for network in _CARRY_IPV4):
            return IPv4Address(int(parsed) & 0xFFFFFFFF)
        return parsed.sixtofour or parsed
    return parsed


def is_public(address: str) -> bool:
    parsed = _unwrapped(address)
    if isinstance(parsed, IPv6Address):
        return parsed in _GLOBAL_UNICAST and parsed.is_global
    return parsed.is_global and not parsed.is_multicast and not any(parsed in network for network in _NOT_PUBLIC)


class AddressRule:
    """Public addresses, and the private hosts and networks that the user has allowed."""

    def __init__(self, allowed: bool | str | Sequence[str]) -> None:
        text = str(allowed) if isinstance(allowed, bool | str) else ",".join(allowed)
        entries = text.lower().replace(",", " ").split()
        self._everything = entries in (["true"], ["1"], ["yes"], ["on"])
        self._hosts: set[str] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        if self._everything or entries in (["false"], ["0"], ["no"], ["off"]):
            return
        for entry in entries:
            try:
                self._networks.append(ip_network(entry, strict=False))
            except ValueError:
                if not re.fullmatch(r"[\w.-]+", entry):
                    raise UsageError(
                        f"{entry!r} in allow_private= or PLANRAIL_ALLOW_PRIVATE is not a host name or a network. "
                        "Write it like wiki.example.com or 10.1.0.0/16, with no port."
                    ) from None
                self._hosts.add(entry.rstrip("."))

    def allows(self, host: str, address: str) -> bool:
        """Whether `host` may be reached at this one of its addresses."""
        if self._everything or host.lower().rstrip(".") in self._hosts or is_public(address):
            return True
        return any(_unwrapped(address) in network for network in self._networks)
