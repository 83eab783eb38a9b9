//! The visitor over numbered rustpython-ast trees.

use super::each;
use super::schema::{Family, Kind, snake_name};

/// rustpython-ast keeps each default beside its parameter, unlike the schema.
const WALK_ARGUMENTS: &str = "
    for parameter in node.posonlyargs.iter().chain(&node.args).chain(&node.kwonlyargs) {
        visitor.visit_arg(&parameter.def);
        if let Some(child) = &parameter.default { visitor.visit_expr(child); }
    }
    for child in node.vararg.iter().chain(&node.kwarg) { visitor.visit_arg(child); }";

pub fn generate(families: &[Family]) -> String {
    let nodes: Vec<_> = families.iter().filter(|family| !family.is_enum).collect();
    let methods = each(&nodes, |family| {
        let (name, class) = (family.snake_name(), family.rust_name());
        format!(
            "/// Called for each `ast.{}`. By default, visits its children.
            fn visit_{name}(&mut self, node: &'a ast::{class}<NodeId>) {{ walk_{name}(self, node); }}\n\n",
            family.name
        )
    });
    let roots = each(&nodes, |family| {
        format!("ast::Ast::{}(node) => visitor.visit_{}(node),", family.rust_name(), family.snake_name())
    });
    let walks = each(&nodes, |family| walk(family, &nodes) + &numbered(family));
    format!(
        "//! Walks a numbered tree, however deep, without overflowing the stack.

        use livescope_anno::NodeId;
        use rustpython_ast as ast;

        use crate::limits::deeper;

        /// A node that knows its id.
        pub trait Numbered {{
            /// The id, which leads to the node's position and facts.
            fn id(&self) -> NodeId;
        }}

        /// A pass over a tree. Override a method, and call its `walk_` function to go on below.
        pub trait Visitor<'a>: Sized {{ {methods} }}

        /// Visits the root of a tree.
        pub fn walk<'a>(visitor: &mut impl Visitor<'a>, root: &'a ast::Ast<NodeId>) {{
            match root {{ {roots} _ => {{}} }}
        }}

        {walks}"
    )
}

fn walk(family: &Family, nodes: &[&Family]) -> String {
    let (name, class) = (family.snake_name(), family.rust_name());
    let is_leaf = family.native_kinds().all(|kind| children(kind, nodes).is_empty());
    let body = if is_leaf {
        "let _ = (visitor, node);".into()
    } else if family.name == "arguments" {
        WALK_ARGUMENTS.into()
    } else if family.is_struct() {
        children(&family.kinds[0], nodes)
    } else {
        let arms = each(family.native_kinds(), |kind| match children(kind, nodes) {
            visits if visits.is_empty() => format!("ast::{class}::{}(_) => {{}}", kind.name),
            visits => format!("ast::{class}::{}(node) => {{ {visits} }}", kind.name),
        });
        format!("deeper(|| match node {{ {arms} }});")
    };
    format!(
        "/// Visits the children of an `ast.{}`.
        pub fn walk_{name}<'a>(visitor: &mut impl Visitor<'a>, node: &'a ast::{class}<NodeId>) {{ {body} }}\n\n",
        family.name
    )
}

fn children(kind: &Kind, nodes: &[&Family]) -> String {
    let fields = kind.fields.iter().filter(|field| field.is_in_rustpython);
    each(fields.filter(|field| nodes.iter().any(|family| family.name == field.type_name)), |field| {
        let (name, visit) = (field.rust_name(), format!("visitor.visit_{}", snake_name(field.type_name)));
        // A dictionary comprehension with no value is lowered to a set comprehension.
        match if kind.name == "DictComp" && name == "value" { "" } else { field.count } {
            "" => format!("{visit}(&node.{name});"),
            "?" => format!("if let Some(child) = &node.{name} {{ {visit}(child); }}"),
            "*" => format!("for child in &node.{name} {{ {visit}(child); }}"),
            _ => format!("for child in node.{name}.iter().flatten() {{ {visit}(child); }}"),
        }
    })
}

fn numbered(family: &Family) -> String {
    let body = if family.is_struct() {
        "self.range".into()
    } else {
        format!(
            "match self {{ {} }}",
            each(family.native_kinds(), |kind| format!("Self::{}(node) => node.range,", kind.name))
        )
    };
    format!(
        "impl Numbered for ast::{}<NodeId> {{ fn id(&self) -> NodeId {{ {body} }} }}\n\n",
        family.rust_name()
    )
}
