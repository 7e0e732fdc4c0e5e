"""One run over several hosts: real xdist socket workers on loopback, each in a folder of its own."""

import socket
import sys

import pytest

from aclnn_cts import Run
from aclnn_cts.backends.standin import install
from tests.suite.command import cts, outcomes, results, start

SERVER = [sys.executable, "-u", "-m", "execnet.script.socketserver"]


@pytest.fixture
def host(tmp_path_factory):
    servers = []

    def serve(env=None):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{free.getsockname()[1]}"
        servers.append(start(address, program=SERVER, cwd=tmp_path_factory.mktemp("host"), env=env))
        assert "Accept" in servers[-1].stdout.readline()
        return address

    yield serve
    for server in servers:
        server.kill()
        server.communicate()


def over(*addresses):
    return ["--dist=load", *(f"--tx=socket={address}" for address in addresses)]


def test_a_controller_without_cann_drives_hosts_that_have_it(tmp_path, host):
    cann = install.environment("a3")
    options = ("run", "--backend=npu", "--level=smoke", "--op=*ClampMax")
    cts(*options, *over(host(cann), host(cann)), "--out=spread", cwd=tmp_path)
    cts(*options, "--out=local", cwd=tmp_path, env=cann)
    assert Run(tmp_path / "spread").manifest.plan.products == ("a3",)
    assert results(tmp_path / "spread") == results(tmp_path / "local")


def test_a_host_with_another_product_is_refused_by_name(tmp_path, host):
    first, second = host(install.environment("a2")), host(install.environment("910"))
    output = cts("run", "--backend=npu", "--level=smoke", *over(first, second), cwd=tmp_path, status=3)
    assert f"host {second}" in output
    assert "its product is 910" in output


def test_the_others_take_over_from_a_host_that_dies_midway(tmp_path, host):
    mark = {"DIED": str(tmp_path / "died")}
    options = ("run", "--backend=tests.suite.fakes:DiesOnce", "--op=BitwiseNot", "--product=a2", "--out=run")
    cts(*options, *over(host(mark), host(mark)), cwd=tmp_path)
    assert (tmp_path / "died").exists()
    assert outcomes(tmp_path / "run").keys() <= {"pass", "observed"}
    assert any("was lost" in notice for notice in Run(tmp_path / "run").manifest.notices)


def test_a_host_that_does_not_answer_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert address in cts("run", "--backend=numpy", *over(address), cwd=tmp_path, status=3)


def test_a_host_with_another_release_is_refused_by_name(tmp_path, host):
    first, second = host({"RELEASE": "9.1.0"}), host({"RELEASE": "9.0.0"})
    options = ("run", "--backend=tests.suite.fakes:Released", "--op=BitwiseNot", "--level=smoke")
    output = cts(*options, *over(first, second), cwd=tmp_path, status=3)
    assert f"host {second}" in output
    assert "it has CANN 9.0.0" in output
