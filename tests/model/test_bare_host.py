import subprocess
import sys
from pathlib import Path

WITHOUT_WEB_PACKAGES = """
import sys
from importlib.machinery import PathFinder

ABSENT = "fastapi starlette uvicorn pydantic httpx typer cachetools pycocotools pi_heif cv2 huggingface_hub".split()
find = PathFinder.find_spec
PathFinder.find_spec = classmethod(lambda _, name, *rest: None if name in ABSENT else find(name, *rest))
"""


def run(code):
    command = [sys.executable, "-c", WITHOUT_WEB_PACKAGES + code]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True).stdout


def test_the_model_benchmark_needs_no_web_packages():
    output = run("sys.argv[1:] = ['--tiny', '--rounds', '1']; from bench.model import main; main()")
    assert "| stock SAM |" in output


def test_the_gpu_tests_need_no_web_packages():
    arguments = ["tests/model", "-m", "gpu", "--collect-only", "-q", "--disable-plugin-autoload"]
    output = run(f"import pytest; sys.exit(pytest.main({arguments}))")
    assert "test_one_batch_mixes_pictures_and_modules[eager-cuda]" in output
