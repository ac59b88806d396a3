import json

import numpy as np
import pytest
import safetensors.numpy

SHARDS = {
    "model-00001-of-00002.safetensors": {"embed.weight": np.eye(2), "layers.0.weight": np.arange(3)},
    "model-00002-of-00002.safetensors": {"norm.weight": np.ones(2, np.float32)},
}
WEIGHTS = {name: array for shard in SHARDS.values() for name, array in shard.items()}
INDEX = "model.safetensors.index.json"


@pytest.fixture
def folder(tmp_path):
    for file, arrays in SHARDS.items():
        safetensors.numpy.save_file(arrays, tmp_path / file, {"format": "pt"})
    homes = {name: file for file, arrays in SHARDS.items() for name in arrays}
    (tmp_path / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": homes}), encoding="utf-8-sig")
    (tmp_path / f"._{INDEX}").write_bytes(b"\0\5\26\7")
    return tmp_path


def read(b, path, **options):
    return {name: b.to_numpy(x) for name, x in b.load(path, **options).items()}


@pytest.mark.parametrize("name", ["", INDEX])
def test_shards_load_by_their_folder_or_their_index(b, folder, name):
    np.testing.assert_equal(read(b, folder / name), WEIGHTS)


def test_a_folder_with_one_file_needs_no_index(b, tmp_path):
    safetensors.numpy.save_file(WEIGHTS, tmp_path / "model.safetensors")
    np.testing.assert_equal(read(b, tmp_path), WEIGHTS)


def test_keys_need_only_the_shards_that_hold_them(b, folder):
    (folder / "model-00002-of-00002.safetensors").unlink()
    np.testing.assert_equal(
        read(b, folder, keys=iter(["layers.0.weight"])), {"layers.0.weight": np.arange(3)}
    )
    assert read(b, folder, keys=[]) == {}
    with pytest.raises(FileNotFoundError, match=f"00002-of-00002.safetensors, which {INDEX} names"):
        b.load(folder)


def test_keys_of_a_saved_dict(b, tmp_path):
    path = tmp_path / "run.safetensors"
    b.save(path, {"params": [b.ones(2)], "step": 3, 7: None})
    assert b.load(path, keys=[7, "step"]) == {7: None, "step": 3}
    b.save(path, [b.ones(2)])
    with pytest.raises(ValueError, match="holds no dict"):
        b.load(path, keys=[0])


def test_mistakes_are_named(b, folder):
    for path in (folder, folder / "model-00002-of-00002.safetensors"):
        with pytest.raises(KeyError, match=r"has no 'norm\.weigth'; the nearest are norm\.weight"):
            b.load(path, keys=["norm.weigth"])
    with pytest.raises(TypeError, match="a list of names"):
        b.load(folder, keys="norm.weight")
    for text in ("{", "[]", '{"weight_map": {"a": 1}}'):
        (folder / INDEX).write_text(text)
        with pytest.raises(ValueError, match="no index with a weight_map"):
            b.load(folder)
    (folder / INDEX).unlink()
    with pytest.raises(ValueError, match=r"no single index.*00001-of-00002"):
        b.load(folder)


def test_a_model_that_transformers_has_sharded(b, tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "vocab_size": 64}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_attention_heads=2, **sizes))
    model.save_pretrained(tmp_path, max_shard_size="3KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    np.testing.assert_equal(read(b, tmp_path), {name: x.numpy() for name, x in model.state_dict().items()})
