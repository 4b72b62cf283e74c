import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.diagnosis.engine import diagnose
from envdoctor.knowledge import rulebook
from envdoctor.redact.facts import redacted
from tests.machines import WINDOWS, cards, env, gpu, machine, package

ALICE = {"machine.user": "alice", "machine.home": "/home/alice", "machine.hostname": "vm.corp.example"}


def clean(text, *who):
    return redacted(machine(*(who or [ALICE]), {"live.warnings": [text]})).live.warnings[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/alice/lib:/home/alice", "~/lib:~"),
        ("/home/alice2/lib /home/bob/x /home/ubuntu/x", "/home/<other>/lib /home/<other>/x /home/ubuntu/x"),
        ("/scratch/alice/alice_env /mnt/c/Users/Alice/x", "/scratch/<user>/<user>_env /mnt/c/Users/<other>/x"),
        ("on vm.corp.example, VM: nvml failed", "on <host>, <host>: nvml failed"),
        ("connect to 10.1.2.3:29500 or addr=192.168.0.7.", "connect to <address>:29500 or addr=<address>."),
        ("[fe80::1ff:fe23:4567:890a] aa:bb:cc:dd:ee:ff", "[<address>] <address>"),
        ("mail carol@example.org", "mail <address>"),
        (
            "https://me:p@ss@mirror.example/simple?token=abc&x=1",
            "https://<secret>@mirror.example/simple?token=<secret>&x=1",
        ),
        ("hf_abcdefghijklmnopqrst, Bearer abcdefgh12", "<secret>, Bearer <secret>"),
        ("GPU-0a1b2c3d-0000-4000-8000-0123456789ab GPU-0a1b MIG-77aa-01", "GPU-redacted00 GPU-redacted00 MIG-unknown"),
    ],
)
def test_what_is_private_goes(text, expected):
    assert clean(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "cuDNN 9.12.0.46 and nvidia-curand==10.4.0.35",
        "/opt/cudnn/9.12.0.46/lib:/opt/TensorRT-10.0.1.6/lib::/usr/lib/libcudnn.so.9.12.0.46",
        "5.15.167.4-microsoft-standard-WSL2",
        "c10::cuda::add at 0000:01:00.0, 12:30:45",
        "nvml malice GPU-accelerated",
    ],
)
def test_what_only_looks_private_stays(text):
    assert clean(text) == text


def test_a_name_that_is_also_a_word_leaves_the_facts_alone():
    who = {"machine.user": "nvidia", "machine.hostname": "A100", "machine.home": "/home/nvidia"}
    facts = redacted(
        machine(who, {"packages": [package("nvidia-cudnn-cu13", "9.12.0.46", site="/home/nvidia/nvidia")]})
    )
    assert (facts.gpus[0].name, facts.machine.hostname) == ("NVIDIA A100-PCIE-40GB", "<host>")
    assert msgspec.structs.astuple(facts.packages[0])[:3] == ("nvidia-cudnn-cu13", "9.12.0.46", "~/nvidia")


def test_windows_paths_match_in_any_case():
    who = WINDOWS | {"machine.user": "jdoe", "machine.home": r"C:\Users\Jo Doe"}
    assert (
        clean(r"c:\users\jo doe\env D:\JDOE\x 'C:\\Users\\Jo Doe\\x'", who)
        == r"~\env D:\<user>\x 'C:\\Users\\<other>\\x'"
    )


def test_a_selection_by_uuid_means_the_same_afterwards():
    facts = redacted(machine(cards(gpu(0), gpu(1), visible=[1]), env(CUDA_VISIBLE_DEVICES="GPU-1a1b")))
    assert facts.environment["CUDA_VISIBLE_DEVICES"] == facts.gpus[1].uuid == "GPU-redacted01"
    assert diagnose(facts, rulebook.builtin()).findings == []


@pytest.mark.parametrize(
    ("path", "program"),
    [
        ("/home/alice/my env/bin/python", "~/'my env/bin/python'"),
        ("/scratch/alice/bin/python", '/scratch/"$USER"/bin/python'),
        ("/home/bob/env/bin/python", "python"),
    ],
)
def test_a_redacted_fix_is_still_usable(path, program):
    facts = redacted(machine(ALICE, cards(gpu(capability="6.1")), {"python.executable": path}))
    assert diagnose(facts, rulebook.builtin()).findings[0].fixes[0].commands[0].startswith(f"{program} -m pip install")


@given(st.from_regex(r"zq[a-z0-9]{2,8}", fullmatch=True), st.sampled_from("/ -_.:='("), st.sampled_from("/ -_.:@')"))
def test_a_users_name_is_nowhere_in_a_ticket(name, before, after):
    text = f"x{before}{name}{after}y"
    who = {"machine.user": name, "machine.other_users": [name], "machine.home": f"/u/{name}", "machine.kernel": text}
    places = {
        "torch.shadowed_by": text,
        "python.executable": text,
        "probes": {"live": {"outcome": "crashed", "output": text}},
    }
    ticket = diagnose(redacted(machine(who, places, env(LD_PRELOAD=text))), rulebook.builtin())
    assert name not in ticket.to_json() + ticket.to_markdown()


def test_a_user_named_like_an_installer_does_not_spoil_its_name():
    facts = machine({"machine.user": "mamba", "python.conda": {"tool": "mamba"}})
    assert redacted(facts).python.conda.tool == "mamba"


@pytest.mark.parametrize(
    "text",
    [
        "train.py --password zzsecret4 --epochs 3",
        "train.py --wandb_key zzsecret4",
        "train.py --api-key='zz secret4'",
        "Command '['false', '--wandb-key', 'zzsecret4']' returned non-zero exit status 1.",
        'wandb.login(key="zzsecret4")',
        'login("zzsecret4")',
        'os.environ["WANDB_API_KEY"] = "zzsecret4"',
        'os.environ.setdefault("HF_TOKEN", "zzsecret4")',
        '{\\"apiKey\\": \\"zzsecret4\\"}',
        "DB_PASS=zzsecret4 python a.py",
        "curl -u me:zzsecret4 -H 'Authorization: Basic zzsecret4'",
        "https://bucket.example/x?sig=zzsecret4",
        "wandb login zzsecret4zzsecret4",
        "the run used 0123456789abcdef0123456789abcdef01234567",
    ],
)
def test_a_secret_goes(text):
    assert not re.search("secret4|0123", clean(text))
    assert clean(clean(text)) == clean(text)


@pytest.mark.parametrize(
    "text",
    [
        "KeyError: 'input_ids'",
        'Missing key(s) in state_dict: "fc.weight"',
        "sorted(rows, key=len), max_tokens=512, pad_token=None, --max-token 512 --tokenizer bert",
        "could not insert 'nvidia': Key was rejected by service",
        "docker run -u 1000:1000 image",
        "/cache/0123456789abcdef0123456789abcdef01234567/model.bin",
    ],
)
def test_what_only_looks_secret_stays(text):
    assert clean(text) == text


def test_a_name_of_digits_goes():
    assert clean("/scratch/20231234/env 12.4", {"machine.user": "20231234"}) == "/scratch/<user>/env 12.4"
