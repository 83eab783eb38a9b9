"""Which library a file belongs to. Each case runs in a fresh process, beside a folder of installed packages."""

import base64
import hashlib
import json
import os
import sys

import pytest

SITE = "site-packages"
CALL = "import lib\ndef f(): return lib.g()\n"
INNER_CALL = "def f():\n    from {} import g\n    return g()\n"

# A dependency on `K` shows that the code was entered, as the user's is.
ENTERED = "K = 1\ndef g(): return K\n"
SHOW = "import livescope\nprint([it.name for it in livescope.snapshot(f).dependencies])\n"


def code(number):
    return {"lib/__init__.py": f"def g(): return {number}\n"}


def wheel(version, files, *, name="lib", site=SITE, hashed=True, **metadata):
    """The files as an installer leaves them."""

    def row(path, text):
        algorithm = metadata.get("algorithm", "sha256")
        digest = (
            base64.urlsafe_b64encode(hashlib.new(algorithm, text.encode()).digest()).rstrip(b"=").decode()
        )
        return f"{path},{algorithm}={digest},{len(text)}\r\n" if hashed else f"{path},,\n"

    info = {"METADATA": f"Name: {name}\nVersion: {version}\n", "INSTALLER": metadata.get("installer", "pip")}
    info["METADATA"] += "".join(f"Requires-Dist: {it}\n" for it in metadata.get("requires", ()))
    info["RECORD"] = "".join(row(*file) for file in files.items())
    if "url" in metadata:
        info["direct_url.json"] = json.dumps(metadata["url"])
    files = files | {f"{name}-{version}.dist-info/{path}": text for path, text in info.items()}
    return {f"{site}/{path}": text for path, text in files.items()}


def egg(name, version, files, **lists):
    info = {"PKG-INFO": f"Name: {name}\nVersion: {version}\n"} | {f"{k}.txt": v for k, v in lists.items()}
    files = files | {f"{name}-{version}.egg-info/{path}": text for path, text in info.items()}
    return {f"{SITE}/{path}": text for path, text in files.items()}


@pytest.fixture
def key(keyed):
    """The key and the opaque names."""

    def key(files, script=CALL, path=SITE):
        report = keyed(script, files, PYTHONPATH=path)
        return report["key"], report["opaque"]

    return key


@pytest.fixture
def is_entered(run):
    def is_entered(files, module="lib", before=""):
        done = run(f"{before}from {module} import g\ndef f(): return g()\n{SHOW}", files, PYTHONPATH=SITE)
        assert done.returncode == 0, done.stderr
        return "'K'" in done.stdout

    return is_entered


@pytest.mark.parametrize(("left", "installed"), [("1.0", "2.0"), ("2.0", "1.0")])
def test_hashes_tell_leftover_metadata_from_the_installed_version(key, left, installed):
    def version(number):
        return wheel(number, {"lib/__init__.py": "def g(): return 0\n", "lib/core.py": f"N = {number}\n"})

    assert key(version(left) | version(installed)) == key(version(installed)) != key(version(left))


def test_leftover_metadata_without_hashes_is_opaque(key):
    old, new = (wheel(number, code(number), hashed=False) for number in ("1.0", "2.0"))
    both, opaque = key(old | new)
    assert opaque == ["lib.g"] and both not in (key(old)[0], key(new)[0])


def test_two_records_of_one_version_are_no_doubt(key):
    assert key(wheel("1.0", code(1)) | egg("lib", "1.0", {}, top_level="lib")) == key(wheel("1.0", code(1)))


def test_an_edited_file_is_the_users(is_entered):
    installed = wheel("1.0", {"lib/__init__.py": ENTERED})
    assert not is_entered(installed) and is_entered(installed | {f"{SITE}/lib/__init__.py": ENTERED + "#"})


def test_every_standard_hash_algorithm_shows_an_edit(run):
    algorithms = sorted(name for name in hashlib.algorithms_guaranteed if not name.startswith("shake"))
    files = {}
    for name in algorithms:
        modules = {f"lib_{name}/{it}.py": ENTERED for it in ("intact", "edited")}
        files |= wheel("1.0", modules, name=f"lib_{name}", algorithm=name)
        files[f"{SITE}/lib_{name}/edited.py"] += "#"
    script = f"""
        import importlib, livescope
        for name in {algorithms}:
            for module in "intact", "edited":
                g = importlib.import_module(f"lib_{{name}}.{{module}}").g
                print(any(it.name == "K" for it in livescope.snapshot(lambda: g()).dependencies))
    """
    assert run(script, files, PYTHONPATH=SITE).stdout.split() == ["False", "True"] * len(algorithms)


def test_a_wheel_that_was_rebuilt_under_one_version_differs(key):
    builds = code(1), code(2), code(1) | {"lib/table.csv": "1"}, code(1) | {"lib/table.csv": "2"}
    assert len({key(wheel("1.0", files))[0] for files in builds}) == len(builds)


def requiring(site=SITE, **versions):
    """`lib` requires `Near.By[fast]`, which requires `far`, `lib` again, and for that extra `speed`."""
    requires = {
        "lib": ["Near.By[fast] >=1", "absent; os_name == 'vms'", "tools; extra == 'test'"],
        "near_by": ["far", "lib", 'speed; extra == "fast"', 'tools; extra == "slow"'],
    }
    files = {}
    for name in "lib", "near_by", "far", "speed", "tools":
        version = versions.get(name, 1)
        module = {f"{name}/__init__.py": f"def g(): return {version}\n"}
        files |= wheel(version, module, name=name, site=site, requires=requires.get(name, ()))
    return files


def test_what_a_library_requires_counts_but_not_its_extras(key):
    first = key(requiring())
    changed = [name for name in ("near_by", "far", "speed", "tools") if key(requiring(**{name: 2})) != first]
    assert changed == ["near_by", "far", "speed"] and not first[1]


def test_the_requirement_that_is_first_on_the_path_counts(key):
    ahead = wheel(2, {"far/__init__.py": "def g(): return 2\n"}, name="far", site="ahead")
    assert key(requiring() | ahead, path=os.pathsep.join(["ahead", SITE])) == key(requiring(far=2))
    assert key(requiring() | ahead, path=os.pathsep.join([SITE, "ahead"])) == key(requiring())


def test_a_requirement_that_was_upgraded_after_its_import_is_opaque(key):
    files = requiring() | requiring("new", far=2)
    assert key(files, "import far\n" + CALL + UPGRADE)[1] == ["lib.g"]
    assert key(files, CALL + UPGRADE) == key(requiring(far=2))


def test_the_origin_of_a_direct_url_counts(key):
    def from_url(number, **info):
        return key(wheel("1.0", code(number), url={"url": "https://example.org/lib", **info}))

    keys = [
        *(from_url(1, archive_info={"hashes": {"sha256": digest}}) for digest in "ab"),
        from_url(1, archive_info={"hash": "sha256=c"}),
        *(from_url(1, vcs_info={"vcs": "git", "commit_id": commit}) for commit in "ab"),
        *(from_url(number, archive_info={}) for number in (1, 2)),
    ]
    assert len({key for key, opaque in keys if not opaque}) == len(keys)
    unknown = wheel("1.0", code(1), hashed=False, url={"url": "https://example.org/lib", "archive_info": {}})
    assert key(unknown)[1] == ["lib.g"]


def test_a_conda_package_is_no_local_install(key):
    built = wheel("1.0", code(1), installer="conda\n", url={"url": "file:///build", "dir_info": {}})
    assert key(built) == key(wheel("1.0", code(1)))


UPGRADE = f"import os\nos.rename('{SITE}', 'gone')\nos.rename('new', '{SITE}')\n"


@pytest.mark.parametrize(
    "files",
    [
        code,
        lambda n: {
            "lib/__init__.py": "from .core import h\ndef g(): return h()\n",
            "lib/core.py": f"h = lambda: {n}",
        },
        lambda n: {
            "lib/__init__.py": f"class A:\n    @property\n    def n(self): return {n}\ndef g(): return A().n"
        },
        lambda n: {"lib/__init__.py": f"TABLE = {{'a': {n}}}\ndef g(): return TABLE['a']\n"},
        lambda n: {"lib/__init__.py": f"__version__ = '{n}'\ndef g(): return __version__\n"},
    ],
)
def test_an_upgrade_after_the_import_is_opaque(key, files):
    stale, opaque = key(wheel("1.0", files(1)) | wheel("2.0", files(2), site="new"), CALL + UPGRADE)
    assert opaque == ["lib.g"] and stale != key(wheel("2.0", files(2)))[0]


def test_an_upgrade_before_the_import_is_not(key):
    files = wheel("1.0", code(1)) | wheel("2.0", code(2), site="new")
    script = f"{UPGRADE}import importlib\nimportlib.invalidate_caches()\n{CALL}"
    assert key(files, script) == (key(wheel("2.0", code(2)))[0], [])


def test_code_that_a_decorator_has_replaced_is_no_upgrade(key):
    text = "import types\n@types.coroutine\ndef wait(): yield\ndef g(): return 1e999 * 0\n"
    text += "g.__code__ = g.__code__.replace(co_name='renamed')\n"
    touch = f"import os\nos.utime('{SITE}')\n"
    assert key(wheel("1.0", {"lib/__init__.py": text}), CALL + touch)[1] == []


def test_a_module_keeps_its_release_until_it_is_reloaded(key):
    files = wheel("1.0", code(1)) | wheel("2.0", code(2), site="new")
    script = f"{CALL}import importlib, livescope\nlivescope.fingerprint(f)\n{UPGRADE}"
    assert key(files, script) == key(wheel("1.0", code(1)))
    assert key(files, script + "importlib.reload(lib)\n") == key(wheel("2.0", code(2)))


def test_reset_timestamps_change_nothing(key):
    reset = f"import os, pathlib\nfor it in pathlib.Path('{SITE}').rglob('*'): os.utime(it, (0, 0))\n"
    for files in wheel("1.0", code(1)), egg("lib", "1.0", code(1), top_level="lib"):
        assert key(files, CALL + reset) == (key(files)[0], [])


def test_a_namespace_package_without_a_list_of_files(key, is_entered):
    def site(one, two):
        files = {f"{SITE}/ns/mine.py": ENTERED}
        for name, version in ("one", one), ("two", two):
            files |= egg(f"ns.{name}", version, {f"ns/{name}/__init__.py": ENTERED}, top_level="ns")
        return files

    script = "from ns.two import g\ndef f(): return g()\n"
    assert key(site(1, 1), script) == key(site(2, 1), script) != key(site(1, 2), script)
    assert is_entered(site(1, 1), "ns.mine") and not is_entered(site(1, 1), "ns.one")


def test_each_kind_of_egg_info(is_entered):
    files = {"lib/__init__.py": ENTERED, "lib/plugin.py": ENTERED}
    listed = egg("other", "1", files, **{"installed-files": "../lib/__init__.py\nPKG-INFO\n"})
    built = egg("other", "1", files, top_level="lib\n", SOURCES="setup.py\nsrc/lib/__init__.py\n")
    for site in listed, built:
        assert not is_entered(site) and is_entered(site, "lib.plugin")
    one_file = {f"{SITE}/{path}": text for path, text in files.items()}
    one_file[f"{SITE}/lib-1.egg-info"] = "Name: lib\nVersion: 1\n"
    assert not is_entered(one_file, "lib.plugin")
    added_later = f"import os, time\nos.utime('{SITE}/lib/plugin.py', (time.time() + 9999,) * 2)\n"
    assert is_entered(one_file, "lib.plugin", added_later)


@pytest.mark.parametrize("folder", [SITE, "mine"])
def test_a_plugin_in_a_librarys_package_is_the_users(key, folder):
    core = wheel(
        "1.0", {"lib/__init__.py": "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"}
    )
    path = f"{SITE}{';' if sys.platform == 'win32' else ':'}mine"
    sites = (core | {f"{folder}/lib/plugin.py": f"def g(): return {n}"} for n in (1, 2))
    first, second = (key(site, INNER_CALL.format("lib.plugin"), path) for site in sites)
    assert first != second and not first[1]


def test_a_plugin_without_a_file_is_the_users(is_entered):
    make = "import sys, lib\nsys.modules['lib.plugin'] = it = type(sys)('lib.plugin')\n"
    assert is_entered(wheel("1.0", code(1)), "lib.plugin", f"{make}exec({ENTERED!r}, vars(it))\n")


def test_a_librarys_submodule_that_is_only_called_is_not_imported(run):
    files = wheel("1.0", {"lib/__init__.py": "", "lib/core.py": ENTERED})
    script = INNER_CALL.format("lib.core") + (
        "import sys, livescope\nfirst = livescope.fingerprint(f)\nassert 'lib' not in sys.modules\n"
        "f()\nassert livescope.fingerprint(f) == first\n"
    )
    done = run(script, files, PYTHONPATH=SITE)
    assert done.returncode == 0, done.stderr
