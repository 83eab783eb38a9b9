//! Qualified names from one crate, with no Python: `cargo run -p livescope-qual-names --example names`.

use livescope_qual_names::QualName;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let name: QualName = "model.layers[0].weight".parse()?;
    let owners: Vec<_> = name.owner_set().iter().map(QualName::to_string).collect();
    println!("Storing to any of {owners:?} changes {name}");
    assert_eq!(owners, ["model", "model.layers", "model.layers[0]"]);
    Ok(())
}
