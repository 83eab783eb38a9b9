//! The `QN` objects of one tree. Equal names share one.

use livescope::anno::{NodeId, Table};
use livescope::qual_names::{Name, NameId, Names, QualName};
use livescope::syntax::{Kind, Symbol, Symbols, Tree};
use livescope_runtime::Once;
use pyo3::prelude::*;

use super::qn::PyQualName;

type NameObject<'a, 'py> = &'a Bound<'py, PyQualName>;

/// Each is made when it is first asked for. A `QN` holds no object, so the collector need not see these.
pub struct NameObjects {
    by_name: Table<NameId, Once<Py<PyQualName>>>,
    by_symbol: Table<Symbol, Once<Py<PyQualName>>>,
}

impl NameObjects {
    pub fn new(names: &Names, symbols: &Symbols) -> Self {
        Self {
            by_name: (0..names.len()).map(|_| Once::new()).collect(),
            by_symbol: (0..symbols.iter().len()).map(|_| Once::new()).collect(),
        }
    }

    pub fn symbol<'py>(&self, py: Python<'py>, symbol: Symbol, text: &str) -> PyResult<NameObject<'_, 'py>> {
        let make = || Py::new(py, PyQualName::from(QualName::symbol(text)));
        Ok(self.by_symbol[symbol].get_or_try_init(py, make)?.bind(py))
    }

    pub fn name<'py>(
        &self,
        py: Python<'py>,
        (names, symbols): (&Names, &Symbols),
        name: NameId,
    ) -> PyResult<NameObject<'_, 'py>> {
        if let Name::Symbol(symbol) = names[name] {
            return self.symbol(py, symbol, &symbols[symbol]);
        }
        let make = || Py::new(py, PyQualName::from(names.qual_name(name, symbols)));
        Ok(self.by_name[name].get_or_try_init(py, make)?.bind(py))
    }

    /// What `Basic.QN` is on a node. Parameters have one too, as in `pyct`.
    pub fn at<'py>(
        &self,
        py: Python<'py>,
        tree: &Tree,
        (names, symbols): (&Names, &Symbols),
        node: NodeId,
    ) -> PyResult<Option<NameObject<'_, 'py>>> {
        match tree.kind(node) {
            Kind::Arg => tree.identifier(node).map(|symbol| self.symbol(py, symbol, &symbols[symbol])),
            _ => names.at(node).map(|name| self.name(py, (names, symbols), name)),
        }
        .transpose()
    }
}
