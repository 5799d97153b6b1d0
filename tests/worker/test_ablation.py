from bench import ablation
from bench.synthetic import TINY, random_sam
from evermask_worker.device import choose_device
from evermask_worker.sam.model import Model


def test_the_ablation_runs_and_its_variants_differ(data, tmp_path, monkeypatch):
    monkeypatch.setattr(ablation, "EPOCHS", 1)
    ablation.main(tmp_path, Model(random_sam(**TINY), choose_device("cpu")), train_count=2, test_count=1)
    assert len({path.read_text() for path in tmp_path.iterdir()}) == 5
