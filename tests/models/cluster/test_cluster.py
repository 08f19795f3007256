"""Real Ray: a cluster of two nodes on loopback, and the one that a run starts for itself."""

import logging
import os
import select
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_address
from threading import Timer
from unittest.mock import patch

import numpy as np
import psutil
import pytest
import ray
from ray.cluster_utils import Cluster

import promptshear
from promptshear.errors import RunStoppedError, UsageError
from promptshear.models.base import Complete, Query, ScoreLabels, ScoreText
from promptshear.models.cluster import pool as pool_module
from promptshear.models.cluster.joining import join, private_nodes, share_of_each
from promptshear.models.cluster.model import ClusterModel
from promptshear.models.cluster.pool import Pool
from promptshear.models.local.loading import Checkpoint
from tests.jobs import COMMAND, PROMPT, reviews, write_csv
from tests.models.local.plain import ROWS, chat, deliver, engine, pairs, probabilities

LABELS = ["very bad", "very good", "fine"]


def on(pool, name):
    return ClusterModel(Checkpoint.find(name), "float32", chat_template=True, pool=pool)


def in_actor(actor, function):
    return ray.get(actor.__ray_call__.remote(lambda _: function()))


def test_a_run_starts_private_workers_and_finds_what_one_process_does(tiny_causal, tmp_path):
    if os.cpu_count() < 2:
        pytest.skip("Two workers need two cores.")
    data = write_csv(tmp_path / "reviews.csv", reviews())
    options = {"method": "threshold", "budget": "8k-tokens", "dtype": "float32"}
    alone = promptshear.optimize(data, tiny_causal, out=tmp_path / "alone", **options)
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    flags += ["--model", tiny_causal, "--workers", "2", "--out", tmp_path / "spread"]
    # Any request to an outside host would go to this proxy, and show as a connection.
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        proxies = {"http_proxy": address, "https_proxy": address, "no_proxy": "127.0.0.1,localhost"}
        command, hosts = [*COMMAND, "optimize", data, *flags], set()
        with psutil.Popen(command, env=os.environ | proxies, stdout=subprocess.DEVNULL) as run:
            while run.poll() is None:
                with suppress(psutil.Error):
                    for process in [run, *run.children(recursive=True)]:
                        hosts |= {c.laddr.ip for c in process.net_connections()}
                time.sleep(1)
        assert run.returncode == 0
        assert not select.select([proxy], [], [], 0)[0]
    assert hosts and all(ip_address(h.removeprefix("::ffff:")).is_loopback for h in hosts), hosts
    spread = promptshear.load(tmp_path / "spread").result
    assert (spread.best.prompt, spread.best.test) == (alone.best.prompt, alone.best.test)
    assert (spread.spent.tokens, spread.spent.workers) == (alone.spent.tokens, 2)


class TestTwoNodes:
    @pytest.fixture(scope="class")
    @staticmethod
    def cluster():
        head = {"include_dashboard": False, "num_cpus": 0}
        with patch.dict(os.environ), private_nodes():
            cluster = Cluster(initialize_head=True, head_node_args=head)
            try:
                join(cluster.address)
                yield cluster
            finally:
                ray.shutdown()
                cluster.shutdown()

    @pytest.fixture(scope="class")
    @staticmethod
    def grown(cluster):
        """It starts with no cores, and gains a node for each of a pool's first two warnings."""
        said = []

        def grow(text, *values):
            said.append(text % values)
            if len(said) <= 2:
                cluster.add_node()

        logger = logging.getLogger(pool_module.__name__)
        with patch.object(pool_module, "QUIET_SECONDS", 0.5), patch.object(logger, "warning", grow):
            pool = Pool(2, cluster.address)
            assert pool.actors
        return pool, said

    @pytest.fixture
    def address(self, cluster, grown):
        return cluster.address

    def test_a_cluster_that_is_scaled_to_zero_is_waited_for_aloud(self, grown):
        pool, said = grown
        assert len(pool.actors) == 2 and said[0].startswith("Waiting for Ray to start a node")

    def test_a_cluster_that_stays_busy_stops_the_run(self, address, monkeypatch, caplog):
        monkeypatch.setattr(pool_module, "QUIET_SECONDS", 0.1)
        monkeypatch.setattr(pool_module, "MOST_WAIT_SECONDS", 0.2)
        with pytest.raises(RunStoppedError, match="did not start 3 workers"):
            assert Pool(3, address).actors
        assert "Waiting for Ray to start 3 workers" in caplog.text

    def test_more_workers_than_cores_are_refused_unless_the_cluster_may_grow(self, address):
        assert share_of_each(3, may_grow=True) == {"num_cpus": 1, "num_gpus": 0}
        assert share_of_each(2) == {"num_cpus": 1, "num_gpus": 0}
        with pytest.raises(UsageError, match="room for 2"):
            share_of_each(3)

    @pytest.mark.parametrize(
        "question", [Complete(5), ScoreLabels(tuple(LABELS)), ScoreText("quite good")], ids=repr
    )
    def test_workers_price_a_large_batch_as_one_process_does(self, grown, tiny_chat, question):
        rows = [f"{row} {'no ' * (number % 7)}{number}" for row in ROWS for number in range(25)]
        queries = [Query(chat(*case), question) for case in pairs(rows=rows)]
        spread, alone = on(grown[0], tiny_chat), engine(tiny_chat).prepare(queries)
        with patch.object(spread.encoder, "encode", side_effect=AssertionError):
            batch = spread.prepare(queries)
        assert (batch.limit, batch.expected) == (alone.limit, alone.expected)

    def test_answers_match_one_process_until_the_last_worker_is_killed(
        self, grown, tiny_chat, tiny_masked
    ):
        pool, _ = grown
        nodes = {in_actor(a, lambda: ray.get_runtime_context().get_node_id()) for a in pool.actors}
        assert len(nodes) == 2

        def assert_same_probabilities(name):
            found, expected = (
                probabilities(m, pairs(), LABELS) for m in (on(pool, name), engine(name))
            )
            np.testing.assert_allclose(found, expected, atol=1e-4)

        assert_same_probabilities(tiny_masked)
        writing = [Query(chat(*case), Complete(5)) for case in pairs()]
        assert deliver(on(pool, tiny_chat), writing) == deliver(engine(tiny_chat), writing)

        changed = on(pool, tiny_chat)
        changed.info = replace(changed.info, identity="another revision")
        with pytest.raises(UsageError, match=r"^A worker has another version"):
            probabilities(changed, pairs(), LABELS)

        first, last = (in_actor(actor, os.getpid) for actor in pool.actors)
        os.kill(first, signal.SIGSTOP)  # So that it dies holding its share.
        Timer(1, os.kill, (first, signal.SIGKILL)).start()
        assert_same_probabilities(tiny_chat)
        assert len(pool.actors) == 1
        os.kill(last, signal.SIGKILL)
        with pytest.raises(RunStoppedError, match="Every worker has stopped"):
            assert_same_probabilities(tiny_chat)

    def test_a_copied_run_joins_no_cluster_unasked(self, address, tiny_causal, tmp_path):
        options = {"prompt": PROMPT, "budget": "3k-tokens", "ray_address": address}
        promptshear.optimize(reviews(), tiny_causal, out=tmp_path / "own", **options)
        shutil.copytree(tmp_path / "own", tmp_path / "copy")
        with pytest.raises(UsageError, match="Ray cluster at"):
            promptshear.resume(tmp_path / "copy", budget="3k-tokens")
