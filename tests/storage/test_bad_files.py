import pickle
import zipfile

import gpflow
import numpy as np
import pytest
import tensorflow_probability as tfp

from gpflow_hetero.storage import archive, load, save


def test_every_cut_is_called_one(path):
    save([np.arange(3.0)], path)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="is cut short"):
            load(path)


def test_no_damaged_byte_changes_the_result(path):
    save([np.arange(3.0)], path)
    whole = path.read_bytes()
    for position in range(len(whole)):
        for flip in (1, 255):
            damaged = bytearray(whole)
            damaged[position] ^= flip
            path.write_bytes(damaged)
            try:
                assert load(path)[0].tolist() == [0, 1, 2]
            except ValueError as error:
                assert str(path) in str(error)
    path.write_bytes(whole.replace(np.float64(2).tobytes(), np.float64(3).tobytes()))
    with pytest.raises(ValueError, match="is corrupt"):
        load(path)


@pytest.mark.parametrize("write", [pickle.dump, lambda value, file: np.savez(file, value)])
def test_foreign_files(write, path):
    with path.open("wb") as file:
        write([1, 2], file)
    with pytest.raises(ValueError, match="is not a gpflow_hetero file"):
        load(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"{", "corrupt"),
        (b"\xff", "corrupt"),
        (b"[]", "corrupt"),
        (b"{}", "not a gpflow_hetero file"),
        (b'{"format": "gpflow_hetero", "version": 1}', "corrupt"),
        (b'{"format": "gpflow_hetero", "version": "1"}', "corrupt"),
        (b'{"format": "gpflow_hetero", "version": 999}', "newer release.*999"),
        (b"[" * 5000, "levels of nesting"),
    ],
    ids=range(8),
)
def test_bad_descriptions(text, message, path):
    archive.write(str(path), text, b"")
    with pytest.raises(ValueError, match=message):
        load(path)


@pytest.mark.parametrize(("count", "message"), [(20, "22 members"), (3000, "bytes of directory")])
def test_too_many_members(count, message, path):
    save(1, path)
    with zipfile.ZipFile(path, "a") as file:
        for number in range(count):
            file.writestr(str(number), b"")
    with pytest.raises(ValueError, match=f"passes a limit.*{message}"):
        load(path)


def test_compressed_arrays_are_refused(path):
    save(np.zeros(1000), path)
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    with pytest.raises(ValueError, match="corrupt.*arrays.bin is compressed"):
        load(path)


@pytest.mark.parametrize(
    "name", ["__class__", "__dict__", "K", "active_dims", "_flatten", "_self_update_uid", "a b"]
)
def test_reserved_attributes(name, edited):
    with pytest.raises(ValueError, match="corrupt.*reserved"):
        load(edited(lambda d: d["objects"][-1][2].update({name: 1})))


def test_missing_and_mistyped_attributes(edited):
    with pytest.raises(ValueError, match="corrupt.*lacks the attribute 'variance'"):
        load(edited(lambda d: d["objects"][-1][2].pop("variance")))
    with pytest.raises(ValueError, match="corrupt.*'variance'.*str"):
        load(edited(lambda d: d["objects"][-1][2].update(variance="one")))


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (["object", "collections.Counter", {}], "not registered"),
        (["list", ["named", "math.sqrt"]], "not registered"),
        (["list", ["named", "gpflow.functions.Polynomial"]], "only an instance"),
        (["tfp", "gpflow.functions.Polynomial", {"degree": 2}], "corrupt"),
        (["tfp", "tf.exp", {"x": 1.0}], "corrupt"),
        (["tfp", "tfp.distributions.Normal", {"mean": 1.0}], "corrupt"),
        (["array", "|O", [1], 0], "not plain data"),
        (["array", "<f8", [2], 0], "more bytes than it holds"),
        (["array", "<f8", [-1], 0], "corrupt"),
        (["array", "<f8", [0, 10**12], 0], "passes a limit"),
        (["list", ["ref", 4]], "earlier object"),
        (["list", ["time", "10:00", "No/Where", 0]], "time zone"),
        (["dict", 1], "corrupt"),
        (["parameter", {}], "corrupt"),
        (7, "corrupt"),
    ],
)
def test_bad_objects(node, message, edited):
    with pytest.raises(ValueError, match=message):
        load(edited(lambda d: d["objects"].append(node), gpflow.kernels.White()))


def test_references_count_as_often_as_they_are_used(edited):
    doubling = [["list"]] + [["list", ["ref", i], ["ref", i]] for i in range(40)]
    with pytest.raises(ValueError, match="passes a limit.*values"):
        load(edited(lambda d: d.update(objects=doubling)))
    unused = doubling[:20] + [["list", ["ref", 19]]] * 100
    with pytest.raises(ValueError, match="passes a limit.*values"):
        load(edited(lambda d: d.update(objects=unused)))


def test_constructors_cannot_broadcast_without_bound(edited):
    def widen(description):
        description["objects"][0][2], description["objects"][1][2] = [20_000, 1], [1, 20_000]

    bounded = tfp.bijectors.Sigmoid(np.zeros(20_000), np.ones(20_000))
    with pytest.raises(ValueError, match="passes a limit.*priors and transforms"):
        load(edited(widen, bounded))
