"""Finding, naming and loading weights, from folders and from a hub on the loopback interface."""

import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from safetensors.torch import load_file, save_file

from evolve.errors import InputError, RunError
from evolve.models.protocol import Usage
from evolve.models.spec import Price
from tests.models.local.support import SMALL, ask, engine, local, save

COMMIT = "a" * 40
HELLO = [ask("Hello", choices=("yes", "no"))]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save(tmp_path_factory.mktemp("model"))


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "model")


@pytest.fixture
def hub(saved, tmp_path, monkeypatch):
    """Makes a hub that serves `saved` as test/tiny while its context lasts. The cache starts empty."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def do_HEAD(self):
            file = saved / self.path.rpartition("/")[2]
            known = "/test/tiny" in self.path
            found = known and file.is_file()
            body = file.read_bytes() if found else b"{}"
            self.send_response(200 if found else 404)
            if not found:
                self.send_header("X-Error-Code", "EntryNotFound" if known else "RepoNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", sha1(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def log_message(self, *args):
            pass

    @contextmanager
    def serving():
        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            url = f"http://127.0.0.1:{server.server_port}"
            constants = huggingface_hub.constants
            monkeypatch.setattr(constants, "ENDPOINT", url)
            monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", url)
            # transformers keeps a client of its own.
            monkeypatch.setattr("transformers.utils.hub._hf_api", huggingface_hub.HfApi(endpoint=url))
            template = url + "/{repo_id}/resolve/{revision}/{filename}"
            monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
            monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
            monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            try:
                yield
            finally:
                server.shutdown()

    monkeypatch.setattr("evolve.models.local.engine._engines", {})
    return serving


def refusal(model, kind=InputError):
    with pytest.raises(kind) as caught:
        model.complete(HELLO)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_creating_and_naming_a_model_imports_no_torch(saved):
    script = f"""
import sys
from evolve.models.local import LocalModel
from evolve.models.spec import ModelSpec
for name in ({SMALL!r}, {str(saved)!r}):
    print(LocalModel(ModelSpec(model="local:" + name)).identity)
print(sorted({{"torch", "transformers"}} & set(sys.modules)))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.splitlines() == [local().identity, local(saved).identity, "[]"]


def test_a_download_keeps_the_identity_and_then_needs_no_network(hub, monkeypatch, capfd):
    with hub():
        before = local("test/tiny").identity
        replies = local("test/tiny").complete(HELLO)
    monkeypatch.setattr("evolve.models.local.engine._engines", {})
    capfd.readouterr()
    assert local("test/tiny").identity == before == f"local:test/tiny@{COMMIT}"
    assert local("test/tiny").complete(HELLO) == replies
    assert capfd.readouterr() == ("", "")


def test_an_unknown_model_and_an_unreachable_hub(hub):
    with hub():
        assert "check its spelling" in refusal(local("test/other"))
    assert "cannot be reached" in refusal(local("test/tiny"), RunError)


def test_a_folders_identity_follows_its_weights_and_not_its_notes(folder):
    before = local(folder).identity
    (folder / "README.md").write_text("Notes")
    assert local(folder).identity == before
    os.utime(folder / "model.safetensors", (1, 1))
    assert local(folder).identity != before


def test_weights_load_once_and_in_silence(folder, capfd):
    local(folder).complete(HELLO)
    assert engine(folder) is engine(folder / ".." / folder.name)
    assert capfd.readouterr() == ("", "")


def test_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match="`local` extra"):
        local().check()


def test_a_wrong_folder_or_device(saved, tmp_path):
    assert "neither a folder nor" in refusal(local(tmp_path / "absent"))
    assert "no config.json" in refusal(local(tmp_path))
    assert "no device 'gpu'" in refusal(local(saved, device="gpu"))


def test_no_chat_template(folder):
    (folder / "chat_template.jinja").unlink()
    assert "no chat template" in refusal(local(folder))


def test_incomplete_and_corrupt_weights(folder):
    path = folder / "model.safetensors"
    weights = {
        name: tensor.clone() for name, tensor in load_file(path).items() if name != "model.norm.weight"
    }
    save_file(weights, path)
    assert "lacks weights such as model.norm.weight" in refusal(local(folder))
    path.write_bytes(b"cut short")
    assert "Cannot load" in refusal(local(folder))


def test_a_models_own_code_is_never_run(folder):
    (folder / "custom.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "custom", "auto_map": classes}))
    assert "without remote code" in refusal(local(folder))
    assert not (folder / "ran").exists()


def test_a_model_is_free_unless_it_is_given_a_price(saved):
    usage = Usage(input=1000, output=10, cache_read=500)
    assert local(saved).cost(usage) == local(saved).worst_cost(HELLO[0]) == 0
    priced = local(saved, price=Price(input=2, output=100, cache_read=1))
    assert priced.cost(usage) == pytest.approx(0.0035)
    requests = [*HELLO, ask("🪐" * 200, max_tokens=9)]
    for request, reply in zip(requests, priced.complete(requests), strict=True):
        assert 0 < priced.cost(reply.usage) <= priced.worst_cost(request)
