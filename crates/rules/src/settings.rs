//! Settings that a library keeps for the whole process or thread, and that change what its functions give.
//!
//! ```python
//! numpy.set_printoptions(precision=2)
//! def f(x): return str(numpy.sqrt(x))
//! ```
//!
//! Only the options that differ from their defaults are keyed. A library that is not loaded yet therefore has the
//! same key as one that is loaded and untouched.

use std::ffi::CString;

use livescope_runtime::{Once, module};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

/// One library's options. The expressions are Python, in which `m` is the module.
pub struct Setting {
    /// What a manifest and `ignore` call it.
    pub name: &'static str,
    /// The module that holds the options.
    pub module: &'static str,
    /// The packages, or dotted names, whose use makes it matter.
    reached_by: &'static [&'static str],
    /// A function that gives the options, as a dict.
    current: &'static str,
    /// A function that gives their defaults. `None` if they are not known, so that all options are keyed.
    defaults: Option<&'static str>,
    /// A list of functions that are quick to call, and give the same objects for as long as no option has changed.
    stamps: Option<&'static str>,
}

const NUMPY_USERS: &[&str] = &["numpy", "dask", "matplotlib", "pandas", "scipy", "sklearn", "xarray"];

const COUNT: usize = 12;

/// Every setting that is known.
pub static SETTINGS: [Setting; COUNT] = [
    Setting {
        name: "numpy.options",
        module: "numpy",
        reached_by: NUMPY_USERS,
        current: "lambda: m.get_printoptions() | m.geterr() | {'call': m.geterrcall()}",
        defaults: Some(
            "lambda: dict(edgeitems=3, threshold=1000, floatmode='maxprec', precision=8, suppress=False, \
             linewidth=75, nanstr='nan', infstr='inf', sign='-', legacy=False, divide='warn', over='warn', \
             under='ignore', invalid='warn')",
        ),
        stamps: Some("[m._core.arrayprint.format_options.get, m._core.umath._extobj_contextvar.get]"),
    },
    Setting {
        name: "pandas.options",
        module: "pandas",
        reached_by: &["pandas", "dask", "sklearn", "xarray"],
        current: "lambda c=m._config.config: {name: (root := c._get_root(name))[0][root[1]] for name in c._registered_options}",
        defaults: Some(
            "lambda c=m._config.config: {name: it.defval for name, it in c._registered_options.items()}",
        ),
        stamps: None,
    },
    Setting {
        name: "sklearn.config",
        module: "sklearn",
        reached_by: &["sklearn"],
        current: "m.get_config",
        defaults: Some(
            "lambda: dict(assume_finite=False, working_memory=1024, print_changed_only=True, display='diagram', \
             pairwise_dist_chunk_size=256, enable_cython_pairwise_dist=True, array_api_dispatch=False, \
             transform_output='default', enable_metadata_routing=False, skip_parameter_validation=False, \
             sparse_interface='spmatrix')",
        ),
        stamps: None,
    },
    Setting {
        name: "jax.config",
        module: "jax._src.config",
        reached_by: &["jax", "jaxlib", "flax", "optax", "equinox"],
        // Modules that are loaded later add options of their own, so only this module's are read.
        current: "lambda states=[(it.name, it) for it in vars(m).values() if isinstance(it, m.State) \
                  and not any(word in it.name for word in ('cache', 'dump', 'log', 'traceback'))]: \
                  {name: it.value if name != 'jax_default_device' else str(it.value) for name, it in states}",
        defaults: None,
        stamps: None,
    },
    Setting {
        name: "polars.Config",
        module: "polars",
        reached_by: &["polars"],
        current: "lambda: m.Config.state(if_set=True)",
        defaults: Some(
            "lambda: dict(set_fmt_float='mixed', set_thousands_separator='', set_decimal_separator='.', \
             set_trim_decimal_zeros=False)",
        ),
        stamps: None,
    },
    Setting {
        name: "torch.defaults",
        module: "torch",
        reached_by: &["torch", "transformers"],
        current: "lambda: dict(dtype=str(m.get_default_dtype()), device=str(m.get_default_device()), \
                  grad=m.is_grad_enabled(), deterministic=m.are_deterministic_algorithms_enabled())",
        defaults: Some("lambda: dict(dtype='torch.float32', device='cpu', grad=True, deterministic=False)"),
        stamps: None,
    },
    Setting {
        name: "matplotlib.rcParams",
        module: "matplotlib",
        reached_by: &["matplotlib", "seaborn"],
        // The first plot sets these two.
        current: "lambda: {name: it for name, it in dict.items(m.rcParams) if name not in ('backend', 'backend_fallback', 'interactive')}",
        // A `matplotlibrc` file sets them when the module is loaded.
        defaults: None,
        stamps: None,
    },
    Setting {
        name: "xarray.options",
        module: "xarray",
        reached_by: &["xarray"],
        current: "lambda: dict(m.get_options())",
        defaults: None,
        stamps: None,
    },
    Setting {
        name: "duckdb.tables",
        module: "duckdb",
        reached_by: &["duckdb", "_duckdb"],
        // A connection cannot be keyed, so this is blind once the shared one holds data. A query on the connection
        // itself would discard its pending result.
        current: "lambda: dict(connection=c) if (c := m.default_connection()).cursor().execute(\
                  'from information_schema.tables limit 1').fetchall() else {}",
        defaults: Some("dict"),
        stamps: None,
    },
    Setting {
        name: "decimal.context",
        module: "decimal",
        reached_by: &["decimal"],
        current: "lambda: dict(prec=(c := m.getcontext()).prec, rounding=c.rounding, Emin=c.Emin, Emax=c.Emax, \
                  capitals=c.capitals, clamp=c.clamp, traps=sorted(it.__name__ for it in c.traps if c.traps[it]))",
        defaults: Some(
            "lambda: dict(prec=28, rounding='ROUND_HALF_EVEN', Emin=-999999, Emax=999999, capitals=1, clamp=0, \
             traps=['DivisionByZero', 'InvalidOperation', 'Overflow'])",
        ),
        stamps: None,
    },
    Setting {
        name: "locale.current",
        module: "_locale",
        reached_by: &["locale", "_locale", "calendar", "datetime", "time.strftime", "time.strptime"],
        current: "lambda: {name: m.setlocale(getattr(m, name)) for name in ('LC_COLLATE', 'LC_MONETARY', 'LC_NUMERIC', 'LC_TIME')}",
        defaults: Some("lambda: dict(LC_COLLATE='C', LC_MONETARY='C', LC_NUMERIC='C', LC_TIME='C')"),
        stamps: None,
    },
    Setting {
        name: "time.zone",
        module: "time",
        reached_by: &[
            "datetime",
            "pandas",
            "time.ctime",
            "time.localtime",
            "time.mktime",
            "time.strftime",
            "time.asctime",
        ],
        current: "lambda: dict(tzname=m.tzname, timezone=m.timezone, altzone=m.altzone)",
        defaults: Some("lambda: dict(tzname=('UTC', 'UTC'), timezone=0, altzone=0)"),
        stamps: None,
    },
];

/// Whether a frame's attribute of this name draws with matplotlib.
pub fn draws(attribute: &str) -> bool {
    matches!(attribute, "plot" | "hist" | "boxplot")
}

/// A row's expressions, evaluated.
struct Functions {
    current: Py<PyAny>,
    defaults: Option<Py<PyAny>>,
    stamps: Vec<Py<PyAny>>,
}

static FUNCTIONS: [Once<Functions>; COUNT] = [const { Once::new() }; COUNT];

impl Setting {
    /// Whether it matters to code that uses this module, or this dotted name in one.
    pub fn is_reached_by(&self, name: &str) -> bool {
        let is_within = |inner: &str, outer: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.reached_by.iter().any(|reacher| is_within(name, reacher) || is_within(reacher, name))
    }

    /// Whether the module must be loaded to tell its options, since they have no known defaults.
    pub fn needs_import(&self) -> bool {
        self.defaults.is_none()
    }

    /// The options that differ from their defaults.
    pub fn changed_options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let changed = PyDict::new(py);
        let Some(functions) = self.functions(py)? else { return Ok(changed) };
        let current = functions.current.bind(py).call0()?.cast_into::<PyDict>()?;
        let Some(defaults) = &functions.defaults else { return Ok(current) };
        let defaults = defaults.bind(py).call0()?.cast_into::<PyDict>()?;
        for (name, value) in current {
            let default = defaults.get_item(&name)?.unwrap_or_else(|| py.None().into_bound(py));
            let is_default =
                value.is(&default) || value.get_type().is(default.get_type()) && value.eq(default)?;
            if !is_default {
                changed.set_item(name, value)?;
            }
        }
        Ok(changed)
    }

    /// Functions that give the same objects for as long as no option has changed. Empty if there are none.
    pub fn stamps(&self, py: Python<'_>) -> PyResult<&'static [Py<PyAny>]> {
        Ok(self.functions(py)?.map_or(&[], |functions| &functions.stamps))
    }

    /// `None` while the module is not loaded.
    fn functions(&self, py: Python<'_>) -> PyResult<Option<&'static Functions>> {
        let Some(module) = module::loaded(py, self.module).filter(|module| !module.is_none()) else {
            return Ok(None);
        };
        let evaluate = |expression: &str| {
            py.eval(&CString::new(expression)?, Some(&[("m", &module)].into_py_dict(py)?), None)
                .map(Bound::unbind)
        };
        let index =
            SETTINGS.iter().position(|it| it.name == self.name).expect("every setting is in the table");
        let functions = FUNCTIONS[index].get_or_try_init(py, || {
            // Another version of the library may lack the private names in `stamps`.
            let stamps =
                livescope_runtime::unless_raised(py, self.stamps.map(evaluate).transpose())?.flatten();
            Ok(Functions {
                current: evaluate(self.current)?,
                defaults: self.defaults.map(evaluate).transpose()?,
                stamps: stamps.map(|stamps| stamps.extract(py)).transpose()?.unwrap_or_default(),
            })
        });
        functions.map(Some)
    }
}
