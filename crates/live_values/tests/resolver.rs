//! The resolver with no interpreter. Each file in `fixtures` has a snapshot: its text, with the outcome of
//! each name that is not the start of a longer one.

use std::convert::Infallible;

use livescope_activity::{Activity, Import, Options, Read, Reads, Usage, Variable};
use livescope_live_values::{Environment, Found, Kind, Outcome, resolve};
use livescope_syntax::{Constant, Position, Symbol, parse_module};

/// Every name exists, and its value is the path to it.
struct Paths<'a>(&'a Reads);

impl Environment for Paths<'_> {
    type Value = String;
    type Error = Infallible;

    fn outer(&mut self, _: &Read, variable: &Variable) -> Result<Outcome<String>, Infallible> {
        Ok(Outcome::new(Kind::Global, Ok(self.0.symbols()[variable.name].into())))
    }

    fn parameter(&mut self, _: &Read, variable: &Variable) -> Result<Outcome<String>, Infallible> {
        Ok(Outcome::new(Kind::Parameter, Ok(format!("<{}>", &self.0.symbols()[variable.name]))))
    }

    fn attribute(&mut self, _: &Read, base: &String, name: Symbol) -> Result<Found<String>, Infallible> {
        Ok(Ok(format!("{base}.{}", &self.0.symbols()[name])))
    }

    fn item(&mut self, _: &Read, base: &String, key: &String) -> Result<Found<String>, Infallible> {
        Ok(Ok(format!("{base}[{key}]")))
    }

    fn literal(&mut self, literal: &Constant) -> Result<String, Infallible> {
        Ok(literal.to_string())
    }

    fn import(&mut self, import: &Import) -> Result<Found<String>, Infallible> {
        let module = import.module.split('.').take(if import.binds_top_package { 1 } else { usize::MAX });
        let parts: Vec<_> = module.chain(import.member.map(|member| &self.0.symbols()[member])).collect();
        Ok(Ok(parts.join(".")))
    }
}

/// The place, the name and the value of each read that is not the base of another.
fn outcomes(text: &str, options: Options<'_>) -> Vec<(Position, String, Found<String>)> {
    let tree = parse_module(text).unwrap();
    let reads = Activity::with_options(&tree, options).into_reads(&tree);
    let Ok(outcomes) = resolve(&reads, &mut Paths(&reads));
    let longest = reads.iter().filter(|(_, read)| read.usage != Usage::Base);
    longest
        .map(|(id, read)| (read.position, reads.qual_name(id).to_string(), outcomes[id].value.clone()))
        .collect()
}

fn listing(text: &str, options: Options<'_>) -> String {
    let outcomes = outcomes(text, options);
    let lines = (1..).zip(text.lines()).map(|(number, line)| {
        let here =
            outcomes.iter().filter(|(at, name, _)| at.line == number && name != "seen" && name != "lost");
        let labels: Vec<_> = here
            .map(|(_, name, value)| match value {
                Ok(value) => format!("{name} = {value}"),
                Err(reason) => format!("{name}: {reason}"),
            })
            .collect();
        if labels.is_empty() { line.into() } else { format!("{line:44}  # {}", labels.join(", ")) }
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn reassigned() {
    let text = include_str!("fixtures/reassigned.py");
    let outcomes = outcomes(text, Options::default());
    for pair in outcomes.windows(2) {
        let [(at, marker, _), (.., value)] = pair else { unreachable!() };
        match marker.as_str() {
            "seen" => assert!(value.is_ok(), "line {}", at.line),
            "lost" => assert_eq!(value.as_ref().unwrap_err().as_str(), "reassigned", "line {}", at.line),
            _ => {}
        }
    }
    insta::assert_snapshot!(listing(text, Options::default()));
}

#[test]
fn bindings() {
    insta::assert_snapshot!(listing(include_str!("fixtures/bindings.py"), Options::default()));
}

#[test]
fn annotations() {
    let text = include_str!("fixtures/annotations.py");
    insta::assert_snapshot!("eager_annotations", listing(text, Options::default()));
    insta::assert_snapshot!(
        "deferred_annotations",
        listing(text, Options::default().deferred_annotations(true))
    );
}

#[test]
fn thousands_of_places_are_told_apart() {
    let stores: String = (0..3000).step_by(3).map(|index| format!("    if c: T[{index}] = 0\n")).collect();
    let loads: String = (0..3000).map(|index| format!("T[{index}], ")).collect();
    let outcomes = outcomes(&format!("def f(c):\n{stores}    return {loads}\n"), Options::default());
    let items = outcomes.iter().filter(|(_, name, _)| name.contains('['));
    assert!(items.map(|(.., value)| value.is_ok()).eq((0..3000).map(|index| index % 3 != 0)));
}
