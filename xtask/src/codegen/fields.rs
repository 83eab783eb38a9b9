//! A name for each field of each kind, so that no code counts fields by hand.

use super::each;
use super::schema::{Family, Field, Kind};

pub fn generate(families: &[Family]) -> String {
    let kinds = families.iter().flat_map(|family| &family.kinds);
    let modules = each(kinds.filter(|kind| !kind.fields.is_empty()), |kind| {
        let constants = each(kind.fields.iter().zip(0..), |(field, index)| {
            format!("pub const {}: FieldIndex = FieldIndex({index});\n", field.name.to_uppercase())
        });
        format!("pub mod {} {{ use super::FieldIndex;\n\n{constants} }}\n\n", module_name(kind))
    });
    format!(
        "//! The fields of each kind of node, by name: `tree.child(node, field::subscript::SLICE)`.

        #![allow(dead_code)]

        /// The place of a field among those of its node.
        #[derive(Clone, Copy)]
        pub struct FieldIndex(usize);

        impl FieldIndex {{ pub const fn get(self) -> usize {{ self.0 }} }}

        {modules}"
    )
}

/// How generated code refers to a field.
pub fn path(kind: &Kind, field: &Field) -> String {
    format!("field::{}::{}", module_name(kind), field.name.to_uppercase())
}

/// `AnnAssign` is `ann_assign`, and `If` is `if_`.
fn module_name(kind: &Kind) -> String {
    let words = each(kind.rust_name().chars(), |letter| match letter.is_uppercase() {
        true => format!("_{}", letter.to_lowercase()),
        false => letter.into(),
    });
    match &words[1..] {
        keyword @ ("await" | "for" | "if" | "match" | "return" | "try" | "while" | "yield") => {
            format!("{keyword}_")
        }
        name => name.into(),
    }
}
