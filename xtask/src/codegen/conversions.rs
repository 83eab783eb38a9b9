//! Conversions between rustpython-ast and the packed tree, which has the shape of `ast`.

use super::schema::{Family, Kind};
use super::{each, fields};

pub fn flatten(families: &[Family]) -> String {
    let impls = each(families.iter().filter(|family| family.name != "arguments"), |family| {
        let class = family.rust_name();
        let (writer, body) = if family.is_enum {
            let arms =
                each(family.kinds.iter().zip(0..), |(kind, tag)| format!("Self::{} => {tag},", kind.name));
            ("_", format!("match self {{ {arms} }}"))
        } else if family.is_struct() {
            ("writer", flatten_kind(&family.kinds[0], "self"))
        } else {
            let arms = each(family.native_kinds(), |kind| {
                format!("Self::{}(node) => {{ {} }}", kind.name, flatten_kind(kind, "node"))
            });
            ("writer", format!("deeper(|| match self {{ {arms} }})"))
        };
        format!(
            "impl Flatten for ast::{class} {{ fn flatten(&self, {writer}: &mut Writer) -> Slot {{ {body} }} }}\n\n"
        )
    });
    format!(
        "//! From the parser's tree to the packed one.

        use rustpython_ast as ast;

        use crate::Kind;
        use crate::flatten::{{Flatten, Writer}};
        use crate::limits::deeper;
        use crate::tree::Slot;

        {impls}"
    )
}

fn flatten_kind(kind: &Kind, node: &str) -> String {
    let fields = kind.fields.iter().zip(0..).filter(|(field, _)| field.is_in_rustpython);
    let writes = each(fields, |(field, index)| {
        format!("writer.field(first, {index}, &{node}.{});", field.rust_name())
    });
    let closure =
        if writes.is_empty() { "|_, _| {}".into() } else { format!("|writer, first| {{ {writes} }}") };
    format!("writer.node(Kind::{}, {node}.range, {closure})", kind.rust_name())
}

pub fn build(families: &[Family]) -> String {
    let impls = each(families.iter().filter(|family| family.name != "arguments"), |family| {
        let class = family.rust_name();
        if family.is_enum {
            let members = each(&family.kinds, |kind| format!("Self::{},", kind.name));
            return format!(
                "impl Build for ast::{class} {{ fn build(_: &Tree, slot: Slot) -> Self {{ [{members}][slot as usize] }} }}\n\n"
            );
        }
        let body = if family.is_struct() {
            format!("Self {{ {} }}", build_fields(&family.kinds[0]))
        } else {
            let arms = each(&family.kinds, |kind| {
                let variant = kind.lowers_to.unwrap_or(kind.name);
                let value = if kind.is_lowered_by_hand {
                    format!(
                        "lower::{}(node)",
                        if family.name == "type_param" { "type_param" } else { "dict_comp" }
                    )
                } else {
                    format!("Self::{variant}(ast::{class}{variant} {{ {} }})", build_fields(kind))
                };
                format!("Kind::{} => {value},", kind.name)
            });
            format!(
                "deeper(|| match node.kind() {{ {arms} kind => unreachable!(\"{{kind:?}} stored as {}\"), }})",
                family.name
            )
        };
        format!(
            "impl Build for ast::{class}<NodeId> {{
                fn build(tree: &Tree, slot: Slot) -> Self {{ let node = Packed::new(tree, slot); {body} }}
            }}\n\n"
        )
    });
    let roots = each(families.iter().filter(|family| !family.is_enum), |family| {
        format!("{:?} => ast::Ast::{}(Build::build(tree, 0)),", family.name, family.rust_name())
    });
    format!(
        "//! From the packed tree to a numbered rustpython-ast tree.

        use livescope_anno::NodeId;
        use rustpython_ast as ast;

        use crate::limits::deeper;
        use crate::lower::{{self, Build, Packed}};
        use crate::tree::Slot;
        use crate::{{Kind, Tree, field}};

        pub(crate) fn root(tree: &Tree) -> ast::Ast<NodeId> {{
            match tree.kind(tree.root()).layout().family {{ {roots} family => unreachable!(\"no family {{family}}\"), }}
        }}

        {impls}"
    )
}

fn build_fields(kind: &Kind) -> String {
    let values = each(kind.fields.iter().filter(|field| field.is_in_rustpython), |field| {
        format!("{}: node.field({}),", field.rust_name(), fields::path(kind, field))
    });
    format!("range: node.id, {values}")
}
