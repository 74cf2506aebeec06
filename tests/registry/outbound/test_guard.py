"""Which addresses the portal may dial. These tests dial none."""

import pytest

from registry.outbound.guard import LOCAL_NETWORKS, AddressPolicy
from registry.protocol.failures import Unreachable

NOTHING, LOCAL = AddressPolicy(), AddressPolicy.parse(LOCAL_NETWORKS)


def refusal(policy, address, host=None):
    try:
        policy.check(host or address, address, 80)
    except Unreachable as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.1.1",
        "100.64.0.1",
        "::1",
        "fd12::1",
        "::ffff:127.0.0.1",
        "64:ff9b::a00:1",
        "2002:7f00:1::",
    ],
)
def test_a_private_address_needs_listing(address):
    assert "PORTAL_ALLOWED_NETWORKS" in refusal(NOTHING, address)
    assert refusal(LOCAL, address) is None


@pytest.mark.parametrize(
    "address",
    ["169.254.169.254", "fe80::1", "::ffff:169.254.1.1", "fd00:ec2::254", "0.0.0.0", "::"],
)
def test_link_local_and_the_like_are_always_refused(address):
    everything = AddressPolicy.parse("0.0.0.0/0, ::/0, listed.example")
    assert "PORTAL_ALLOWED_NETWORKS" in refusal(everything, address, host="listed.example")


@pytest.mark.parametrize("host", ["2130706433", "127.1", "0177.0.0.1"])
def test_odd_spellings_of_an_address_are_refused(host):
    assert "well-formed" in refusal(LOCAL, host)


def test_public_addresses_pass():
    assert refusal(NOTHING, "93.184.216.34") is None


def test_a_listed_name_allows_only_that_name():
    policy = AddressPolicy.parse("Tools.Internal")
    assert refusal(policy, "10.0.0.5", host="tools.internal.") is None
    assert refusal(policy, "10.0.0.5", host="other.internal")


@pytest.mark.parametrize("entry", ["10.0.0.0/33", "10.0.0", "http://host", "a b"])
def test_a_bad_entry_is_named(entry):
    with pytest.raises(ValueError, match="neither a CIDR nor a host name"):
        AddressPolicy.parse(f"10.0.0.0/8,{entry}")
