"""Opens the manifests and pickles that a release keeps as fixtures. The argument is the release's tree."""

import pathlib
import pickle
import sys

import livescope

release = pathlib.Path(sys.argv[1])
manifests = sorted(release.glob("crates/*/tests/fixtures/before*.json"))
pickles = sorted(release.glob("tests/python/fixtures/*.pickle"))
assert manifests and pickles, f"no stored files in {release}"

for path in manifests:
    before, after = path.read_bytes(), path.with_name(path.name.replace("before", "after")).read_bytes()
    assert not livescope.diff(before, before) and livescope.diff(before, after), path
for path in pickles:
    pickle.loads(path.read_bytes())
print(f"Opened {2 * len(manifests)} manifests and {len(pickles)} pickles")
