//! The schema as Rust tables, which drive the bridge to `ast` objects.

use super::each;
use super::schema::{Family, Field, rust_name};

pub fn generate(families: &[Family]) -> String {
    let (enums, nodes): (Vec<_>, Vec<_>) = families.iter().partition(|family| family.is_enum);
    let kinds = || nodes.iter().flat_map(|family| family.kinds.iter().map(move |kind| (family, kind)));
    let variants = each(kinds(), |(_, kind)| format!("/// `ast.{}`\n{},\n", kind.name, kind.rust_name()));
    let layouts = each(kinds(), |(family, kind)| {
        let fields = each(&kind.fields, |field| describe(field, &enums));
        format!(
            "Layout {{ kind: Kind::{}, name: {:?}, family: {:?}, has_positions: {}, fields: &[{fields}] }},\n",
            kind.rust_name(),
            kind.name,
            family.name,
            family.has_positions,
        )
    });
    let tags = each(&enums, |family| {
        let members = each(&family.kinds, |kind| format!("{:?},", kind.name));
        format!("({:?}, &[{members}]),\n", family.name)
    });
    format!(
        "//! Every kind of node, and its fields.

        use crate::layout::{{Count, Field, FieldType, Layout}};

        /// The class of a node, as the `ast` module names it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Kind {{ {variants} }}

        /// In the order of [`Kind`].
        pub(crate) static LAYOUTS: &[Layout] = &[{layouts}];

        /// Each family of tags, with its members.
        pub(crate) static TAGS: &[(&str, &[&str])] = &[{tags}];"
    )
}

fn describe(field: &Field, enums: &[&Family]) -> String {
    let field_type = match (field.type_name, enums.iter().position(|family| family.name == field.type_name)) {
        (_, Some(index)) => format!("Tag({index})"),
        ("identifier" | "string", _) => "Text".into(),
        ("int" | "constant", _) => rust_name(field.type_name),
        (family, _) => format!("Node({family:?})"),
    };
    let count = match field.count {
        "" => "One",
        "?" => "Optional",
        "*" => "List",
        _ => "ListOfOptionals",
    };
    format!("Field::new({:?}, FieldType::{field_type}, Count::{count}),", field.name)
}
