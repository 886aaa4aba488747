"""The documented deployment: replicas behind nginx, backups, temporary files and the server's log."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from tests.support.api_requests import assert_ok_json, predict_via_api
from tests.support.calibration_requests import create_site_calibration
from tests.support.environment import REPOSITORY_ROOT, require_dependency
from tests.support.load_generation import (
    ARCHIVE_NAME,
    SOIL_ARCHIVE,
    assert_batches_durable,
    create_http_client,
    generate_load,
)
from tests.support.servers import find_free_port, list_worker_pids, run_server, wait_until, wait_until_ready
from tests.support.synthetic_spectra import SOIL_SPECTRUM

API_KEY = "k3y-k3y"
DATABASE_PASSWORD = "pa55word"
REQUEST_ID = "lims-17"


def build_nginx_config(replica_urls, port, directory):
    """Return deploy/nginx.conf, changed to proxy `port` to `replica_urls` and to write its files in `directory`."""
    servers = "\n".join(f"server {urlsplit(url).netloc} max_fails=1 fail_timeout=2s;" for url in replica_urls)
    temporary_paths = "".join(
        f"{prefix}_temp_path {directory};" for prefix in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    replacements = {
        "/dev/stdout": str(directory / "access.log"),
        "server loamlight:8000 resolve max_fails=1 fail_timeout=2s;": servers,
        "listen 8080;": f"listen 127.0.0.1:{port}; {temporary_paths}",
    }
    config = (REPOSITORY_ROOT / "deploy" / "nginx.conf").read_text()
    for original, replacement in replacements.items():
        assert original in config
        config = config.replace(original, replacement)
    return config


@contextmanager
def run_proxy(replica_urls, directory):
    """Run nginx in front of `replica_urls`, with access.log and error.log in `directory`, and yield its URL."""
    nginx_path = require_dependency(shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin"), "nginx")
    port = find_free_port()
    config_path = directory / "nginx.conf"
    config_path.write_text(build_nginx_config(replica_urls, port, directory))
    directives = f"daemon off; master_process off; pid {directory / 'pid'};"
    proxy_url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([nginx_path, "-e", directory / "error.log", "-c", config_path, "-g", directives]) as process:
        try:
            wait_until_ready(f"{proxy_url}/readyz", process)
            yield proxy_url
        finally:
            process.terminate()


def kill_replica(replica):
    # Kill the master process first, or it would replace its workers.
    for pid in [replica.pid, *list_worker_pids(replica.pid)]:
        os.kill(pid, signal.SIGKILL)
    replica.wait()


def predict_with_calibration(client, calibration_id):
    (result,) = predict_via_api(client, SOIL_SPECTRUM, calibration=calibration_id)["results"]
    return result["predictions"]


def upload_with_idempotency_key(client):
    files = {"files": (ARCHIVE_NAME, SOIL_ARCHIVE)}
    return assert_ok_json(client.post("/v1/batches", files=files, headers={"Idempotency-Key": "once"}))


def test_two_replicas_behind_proxy_act_as_one_service(postgres, tmp_path):
    database_url = postgres.create_database()
    with ExitStack() as stack, ThreadPoolExecutor(4) as executor:
        # The replicas start concurrently, so both try to migrate the empty database.
        replicas = list(executor.map(stack.enter_context, [run_server(database_url), run_server(database_url)]))
        first_replica, second_replica = replicas
        proxy_url = stack.enter_context(run_proxy([replica.url for replica in replicas], tmp_path))
        first_client = stack.enter_context(create_http_client(first_replica.url))
        second_client = stack.enter_context(create_http_client(second_replica.url))

        # A calibration that one replica created gives the same predictions on the other.
        calibration_id = create_site_calibration(first_client)["id"]
        expected_predictions = predict_with_calibration(first_client, calibration_id)
        assert predict_with_calibration(second_client, calibration_id) == expected_predictions

        # Concurrent retries on both replicas add one batch to the two from the previous step.
        batches = executor.map(upload_with_idempotency_key, [first_client, second_client] * 2)
        assert len({batch["batch_id"] for batch in batches}) == 1
        assert len(assert_ok_json(second_client.get("/v1/batches"))["batches"]) == 3

        # The proxy uses both replicas, and fails over when one is killed under load.
        with generate_load(proxy_url) as responses:
            wait_until(lambda: len(responses) > 20)
            kill_replica(first_replica)
            response_count_at_kill = len(responses)
            wait_until(lambda: len(responses) > response_count_at_kill + 40)
        assert {response.status_code for response in responses[-10:]} == {200}
        for replica in replicas:
            assert urlsplit(replica.url).netloc in (tmp_path / "access.log").read_text()
        assert_batches_durable(second_replica.url, responses)

        # Without a replica, the proxy returns 502, and does not log the query string.
        kill_replica(second_replica)
        with create_http_client(proxy_url) as proxy_client:
            assert proxy_client.get("/v1/batches?search=secret-sample").status_code == 502
        assert "secret" not in (tmp_path / "error.log").read_text()
        assert "secret" not in (tmp_path / "access.log").read_text()


@pytest.fixture(scope="module")
def restored_backup(postgres, shared_client_factory):
    """A service whose database was restored from another's dump, with the original's calibration and batch."""
    source_url = postgres.create_database()
    source_client = shared_client_factory(database_url=source_url)
    calibration_id = create_site_calibration(source_client)["id"]
    batch = predict_via_api(source_client, SOIL_SPECTRUM, calibration=calibration_id)
    dump = subprocess.check_output([postgres.bin_directory / "pg_dump", "--format=custom", source_url])

    # The service starts first, so the restore has to replace the tables that its migration created.
    target_url = postgres.create_database()
    target_client = shared_client_factory(database_url=target_url)
    restore_options = ["--clean", "--if-exists", "--single-transaction", "--dbname", target_url]
    subprocess.run([postgres.bin_directory / "pg_restore", *restore_options], input=dump, check=True)
    return SimpleNamespace(client=target_client, calibration_id=calibration_id, batch=batch)


class TestRestoredBackup:
    def test_batch_is_unchanged(self, restored_backup):
        response = restored_backup.client.get(f"/v1/batches/{restored_backup.batch['batch_id']}")
        assert assert_ok_json(response) == restored_backup.batch

    def test_calibration_gives_same_predictions(self, restored_backup):
        actual = predict_with_calibration(restored_backup.client, restored_backup.calibration_id)
        assert actual == restored_backup.batch["results"][0]["predictions"]


def list_open_files(server, directory):
    """Return the paths under `directory`, deleted or not, that `server` or one of its workers has open."""
    paths = []
    for pid in (server.pid, *list_worker_pids(server.pid)):
        for descriptor_link in Path(f"/proc/{pid}/fd").iterdir():
            # The descriptor may be closed after it is listed.
            with suppress(FileNotFoundError):
                paths.append(descriptor_link.readlink())
    return [path for path in paths if path.is_relative_to(directory)]


def abort_upload(server, spool_directory):
    """Send 4 MB of a 9 MB upload, and disconnect once `server` has spooled it to a file."""
    request_head = (
        "POST /v1/batches HTTP/1.1\r\n"
        "Host: x\r\n"
        f"Authorization: Bearer {API_KEY}\r\n"
        "Content-Length: 9000000\r\n"
        "Content-Type: multipart/form-data; boundary=x\r\n\r\n"
        '--x\r\nContent-Disposition: form-data; name="files"; filename="a"\r\n\r\n'
    )
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as connection:
        connection.sendall(request_head.encode() + bytes(4_000_000))
        wait_until(lambda: list_open_files(server, spool_directory))


@pytest.fixture(scope="module")
def server_run(postgres, tmp_path_factory):
    """The files and log of a server that received an aborted upload, then an unauthenticated request."""
    if sys.platform != "linux":
        pytest.skip("This test needs /proc.")
    spool_directory = tmp_path_factory.mktemp("spool")
    log_path = tmp_path_factory.mktemp("log") / "server.log"
    database_url = postgres.create_database().replace("loamlight@", f"loamlight:{DATABASE_PASSWORD}@")
    with pytest.MonkeyPatch.context() as monkeypatch, log_path.open("w") as log_file:
        monkeypatch.setenv("TMPDIR", str(spool_directory))
        with run_server(database_url, log_file=log_file, api_key=API_KEY) as server:
            abort_upload(server, spool_directory)
            # On a timeout, only the test of `open_spool_files` should fail.
            with suppress(AssertionError):
                wait_until(lambda: not list_open_files(server, spool_directory))
            open_spool_files = list_open_files(server, spool_directory)
            with create_http_client(server.url) as client:
                response = client.get(f"/v1/batches?search={API_KEY}", headers={"X-Request-ID": REQUEST_ID})
    log_text = log_path.read_text()
    assert log_text, "The server's log was not captured."
    return SimpleNamespace(
        spool_directory=spool_directory,
        open_spool_files=open_spool_files,
        unauthenticated_response=response,
        log_text=log_text,
    )


class TestAbortedUpload:
    def test_closes_spool_file(self, server_run):
        assert server_run.open_spool_files == []

    def test_leaves_temporary_directory_empty(self, server_run):
        assert list(server_run.spool_directory.iterdir()) == []

    def test_logs_no_traceback(self, server_run):
        assert "Traceback" not in server_run.log_text


class TestServerLog:
    @pytest.mark.parametrize("secret", [API_KEY[:3], DATABASE_PASSWORD], ids=["API key prefix", "database password"])
    def test_omits_secret(self, server_run, secret):
        assert secret not in server_run.log_text

    def test_response_echoes_request_id(self, server_run):
        assert server_run.unauthenticated_response.headers["X-Request-ID"] == REQUEST_ID

    def test_records_status_once_under_request_id(self, server_run):
        records = [json.loads(line) for line in server_run.log_text.splitlines()]
        assert [record["status"] for record in records if record["request_id"] == REQUEST_ID] == [401]
