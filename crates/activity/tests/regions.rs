//! The names that regions use.

use std::collections::BTreeSet;

use livescope_activity::{Activity, Regions, Role};
use livescope_qual_names::NameId;
use livescope_syntax::{Kind, parse_module};

/// What the region with `role` of the first node of `kind` reads, modifies and binds.
fn uses(text: &str, kind: Kind, role: Role) -> [String; 3] {
    let tree = parse_module(text).unwrap();
    let activity = Activity::of(&tree);
    let regions = Regions::of(&tree, &activity);
    let node = tree.nodes().find(|&node| tree.kind(node) == kind).unwrap();
    let (_, region) = regions.at(node).find(|&(found, _)| found == role).unwrap();
    let uses = regions.uses(region, &tree, &activity);
    let spelled = |names: BTreeSet<NameId>| {
        let texts =
            names.iter().map(|&name| activity.names().qual_name(name, activity.symbols()).to_string());
        Vec::from_iter(BTreeSet::from_iter(texts)).join(" ")
    };
    [uses.read, uses.modified, uses.bound].map(spelled)
}

#[test]
fn a_loop_has_a_region_for_each_part() {
    let text = "while a > b:\n  c.d = a\n  a -= 1\nelse: del e";
    assert_eq!(uses(text, Kind::While, Role::Condition), ["a b", "", ""]);
    assert_eq!(uses(text, Kind::While, Role::Body), ["a c", "a c.d", "a c.d"]);
    assert_eq!(uses(text, Kind::While, Role::Orelse), ["e", "", "e"]);
}

#[test]
fn a_header_runs_outside_its_function() {
    let text = "@d\ndef f(p: T = v, q=lambda z: z + w): x = p + g";
    assert_eq!(uses(text, Kind::FunctionDef, Role::Own), ["T d v w", "f", "f"]);
    assert_eq!(uses(text, Kind::Arguments, Role::Own), ["", "", "p q"]);
    assert_eq!(uses(text, Kind::FunctionDef, Role::Function), ["g p", "x", "p q x"]);
}

#[test]
fn a_comprehension_keeps_its_variables_but_not_a_walrus() {
    assert_eq!(uses("[(y := f(x.a, k)) for x in xs]", Kind::Expr, Role::Own), ["f k xs", "y", "y"]);
    assert_eq!(uses("[f(x.a, k) for x in xs]", Kind::Call, Role::Arguments), ["k", "", ""]);
}
