"""Training jobs in a sandbox, on an image that has just SSH."""

import json

IMAGE = "example.com/ssh:1"


def build_image(sandbox):
    """Root's password is locked in it, as in many images."""
    (shadow := sandbox.directory / "shadow").write_text("root:!:20000:0:99999:7:::\n")
    packages = ("--package=openssh-client", "--package=openssh-server")
    sandbox.run("image", IMAGE, *packages, f"--copy={shadow}:/etc/shadow")


def job(sandbox, verb, *arguments, **options):
    return sandbox.operator("kubespoke", "job", verb, "alpha", *arguments, **options)


def submit(sandbox, name, nodes, script):
    job(sandbox, "submit", name, f"--image={IMAGE}", f"--nodes={nodes}", "--", "sh", "-c", script)


def jobs(sandbox):
    return {each["name"]: each for each in json.loads(job(sandbox, "list", "--json"))}


def state(sandbox, name):
    return jobs(sandbox)[name]["state"]


def pods_of(sandbox, name):
    selector = f"-l=kubespoke.io/job={name}"
    return json.loads(sandbox.kubectl("alpha", "get", "pods", selector, "-o=json"))["items"]
