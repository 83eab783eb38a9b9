//! Manifests that earlier releases and this one have stored.

use livescope_manifest::{Manifest, diff};
use serde_json::Value;

fn changes(old: &str, new: &str) -> Vec<String> {
    let [old, new] = [old, new].map(|text| Manifest::from_json(text).unwrap());
    diff(&old, &new).iter().map(ToString::to_string).collect()
}

#[test]
fn nothing_of_a_stored_manifest_is_lost() {
    for text in [include_str!("fixtures/program-v1.json"), include_str!("fixtures/after-v2.json")] {
        let stored: Value = text.parse().unwrap();
        let written: Value = Manifest::from_json(text).unwrap().to_json().parse().unwrap();
        for (key, value) in stored.as_object().unwrap().iter().filter(|(key, _)| *key != "version") {
            assert_eq!(&written[key], value, "{key}");
        }
    }
}

#[test]
fn version_2_manifests_name_parts_and_places() {
    assert_eq!(
        changes(include_str!("fixtures/before-v2.json"), include_str!("fixtures/after-v2.json")),
        ["price: code changed at prices.py:2 (read by total)", "RATES['high']: 2 -> 3 (read by price)"]
    );
}

#[test]
fn across_encodings_only_shown_values_are_blamed() {
    let new = include_str!("fixtures/after.json").replace("ls1-", "ls2-").replace("TOKEN", "KEY");
    // The digests of `LOCK` and `helper` differ too.
    let new = new.replace("\"digest\":\"8", "\"digest\":\"0").replace("\"digest\":\"b", "\"digest\":\"0");
    assert_eq!(
        changes(include_str!("fixtures/before.json"), &new),
        [
            "encoding: ls1 -> ls2, so only names and shown values are compared; only one side lists KEY, TOKEN",
            "SHIFT: 1 -> 5 (read by helper)",
        ]
    );
}
