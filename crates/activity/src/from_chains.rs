//! Reads for code that has no tree.

use ahash::AHashMap;
use livescope_qual_names::Name;
use livescope_syntax::Position;

use crate::{Import, Origin, Read, Reads, Step, Usage, Variable, VariableId};

/// Builds [`Reads`] from dotted chains, such as those in bytecode.
#[derive(Default)]
pub struct ReadsBuilder {
    reads: Reads,
    variables: AHashMap<(livescope_syntax::Symbol, std::mem::Discriminant<Origin>), VariableId>,
}

impl ReadsBuilder {
    /// Adds a read for each prefix of `root.attributes`.
    ///
    /// `reassigned_from` counts the attributes of the shortest prefix that the code stores to, and
    /// `usage` is that of the whole chain.
    pub fn chain(
        &mut self,
        (root, origin): (&str, Origin),
        attributes: &[String],
        reassigned_from: Option<usize>,
        usage: Usage,
        position: Position,
    ) {
        let Reads { reads, variables, order, names, symbols, .. } = &mut self.reads;
        let root = symbols.intern(root);
        let variable = self.variables.entry((root, std::mem::discriminant(&origin)));
        let variable = *variable
            .or_insert_with(|| variables.push(Variable { name: root, origin, in_class_body: false }));
        let (mut name, mut step) = (names.intern(Name::Symbol(root)), Step::Variable(variable));
        for length in 0..=attributes.len() {
            let reassigned = reassigned_from == Some(length);
            let usage = if length == attributes.len() { usage } else { Usage::Base };
            let base =
                reads.push(Read { node: None, name, position, step, reassigned, usage, same_as: None });
            order.push(base);
            if let Some(attribute) = attributes.get(length).map(|attribute| symbols.intern(attribute)) {
                name = names.intern(Name::Attribute { base: name, name: attribute });
                step = Step::Attribute { base, name: attribute };
            }
        }
    }

    /// Adds `import module`, or with a member, `from module import member`.
    pub fn import(&mut self, module: &str, level: u32, member: Option<&str>) {
        let member = member.map(|member| self.reads.symbols.intern(member));
        self.reads.imports.push(Import {
            module: module.into(),
            level,
            member,
            binds_top_package: false,
            variable: None,
        });
    }

    /// The finished table.
    pub fn finish(mut self) -> Reads {
        self.reads.link_equal_reads();
        self.reads
    }
}
