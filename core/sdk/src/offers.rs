//! The list of what a plugin provides.

use remx_abi::{Item, Offer, Table, priority};

use crate::boundary::{self, iterator::OfferedIterator, operator::Make, operator::OfferedOperator};
use crate::function::Function;
use crate::gemm::GemmService;
use crate::gpu::backend::Backend;
use crate::iterator::DataSource;
use crate::kernel::{Kernel, Request};
use crate::kvstore::KvStore;
use crate::loader::Loader;
use crate::optimizer::Optimizer;
use crate::params::{Attrs, ParamInfo, describe};
use crate::pass::GraphPass;
use crate::sparse::SparseKernel;
use crate::{Definition, Error, Operator, Params, Result};

/// Makes this library a remx plugin. Call it once, in the crate's root.
///
/// An operator replaces one of the same name unless that has a higher [`priority`](crate::priority).
/// `plugin!(priority = ...)` changes this plugin's from `USER`.
#[macro_export]
macro_rules! plugin {
    () => {
        $crate::plugin!(priority = $crate::priority::USER);
    };
    (priority = $priority:expr) => {
        const _: () = {
            use $crate::private::abi;

            #[cfg(panic = "abort")]
            compile_error!(
                "with `panic = \"abort\"` a wrong shape would end the user's process: remove it from \
                 the profile in Cargo.toml, or from RUSTFLAGS"
            );

            extern "C" fn register(host: abi::HostRef) -> abi::Outcome<abi::RVec<abi::Offer>> {
                let package = option_env!("CARGO_PKG_NAME").zip(option_env!("CARGO_PKG_VERSION"));
                $crate::private::register(host, $priority, package)
            }

            abi::export_plugin!(register);
        };
    };
}

/// Adds to the plugin's [`Offers`] when it is loaded: `register!(|offers| offers.kernel::<K>("dot"));`
///
/// It can stand in any module. The function may return `()` or `Result<()>`; an error refuses the
/// whole plugin.
#[macro_export]
macro_rules! register {
    ($function:expr) => {
        $crate::private::inventory::submit! {
            $crate::private::Registration(|offers| $crate::private::Registration::run(offers, $function))
        }
    };
}

/// What a plugin provides. See [`register!`].
pub struct Offers {
    pub(crate) priority: i32,
    pub(crate) list: Vec<Offer>,
}

fn leak<T: Sync + 'static>(value: T) -> Item {
    Item::new(Box::leak(Box::new(value)))
}

impl Offers {
    fn add(&mut self, name: &'static str, table: Table, item: Item) {
        self.list.push(Offer { name: name.into(), priority: self.priority, table, item });
    }

    pub(crate) fn package(&mut self, name: &'static str, version: &'static str) {
        self.add(name, boundary::notes::package_table(), leak(version));
    }

    fn add_operator(&mut self, operator: OfferedOperator) {
        let Definition { name, notes, .. } = &operator.definition;
        if !notes.is_empty() {
            self.add(name, boundary::notes::table(), leak(notes.clone()));
        }
        self.add(operator.definition.name, boundary::operator::table(), leak(operator));
    }

    /// An operator. [`macro@crate::operator`] calls this when it is given a name.
    pub fn operator<T: Operator + Params>(&mut self, definition: Definition) {
        self.add_with_backward(definition, describe::<T>, &|attrs| attrs.parse_all::<T>());
    }

    /// An operator that is defined at run time. `make` parses its attributes.
    pub fn operator_with<T: Operator>(
        &mut self,
        definition: Definition,
        make: impl Fn(&mut Attrs) -> Result<T> + Sync + 'static,
    ) {
        self.operator_made(definition, Vec::new, make);
    }

    pub(crate) fn operator_made<T: Operator>(
        &mut self,
        definition: Definition,
        params: fn() -> Vec<ParamInfo>,
        make: impl Fn(&mut Attrs) -> Result<T> + Sync + 'static,
    ) {
        self.add_with_backward(definition, params, Box::leak(Box::new(make)));
    }

    fn add_with_backward<T: Operator>(
        &mut self,
        definition: Definition,
        params: fn() -> Vec<ParamInfo>,
        make: Make<T>,
    ) {
        if T::has_backward() {
            self.add_operator(OfferedOperator::backward(definition.clone(), make));
        }
        self.add_operator(OfferedOperator::new(definition, params, make));
    }

    /// An operator that is listed, but fails with `reason` when it is used.
    pub fn unavailable_operator(&mut self, definition: Definition, reason: Error) {
        self.add_operator(OfferedOperator::unavailable(definition, reason));
    }

    /// A kernel for an operator of this plugin's priority or less.
    pub fn kernel<K: Kernel>(&mut self, operator: &'static str) {
        let (table, item) = (boundary::kernel::table::<K>(), Item::new(&()));
        let priority = self.priority + priority::KERNEL_BONUS;
        self.list.push(Offer { name: operator.into(), priority, table, item });
    }

    /// A kernel for sparse operands of an operator of this plugin's priority or less. `make` takes
    /// a case, or declines it.
    pub fn sparse_kernel<K: SparseKernel>(
        &mut self,
        operator: &'static str,
        make: impl Fn(&Request) -> Result<Option<K>> + Sync + 'static,
    ) {
        let make: boundary::sparse::Make =
            Box::new(move |request| Ok(make(request)?.map(|kernel| Box::new(kernel) as _)));
        self.add(operator, boundary::sparse::table(), leak(make));
    }

    /// The matrix product of [`gemm`](crate::gemm::gemm), for all plugins.
    pub fn gemm<G: GemmService>(&mut self) {
        self.add("cpu", boundary::gemm::table::<G>(), Item::new(&()));
    }

    /// The GPUs: their memory, streams and compiler.
    pub fn gpu_backend<B: Backend>(&mut self) {
        self.add("gpu", boundary::device::table::<B>(), Item::new(&()));
    }

    /// The pass over every graph that is planned for a kind of device, `cpu` or `gpu`.
    pub fn optimizer<O: Optimizer>(&mut self, device: &'static str) {
        self.add(device, boundary::optimizer::table::<O>(), Item::new(&()));
    }

    /// A graph pass or partitioner, for `optimize_for(name)`.
    pub fn graph_pass<P: GraphPass>(&mut self, name: &'static str, pass: P) {
        self.add(name, boundary::pass::table::<P>(), leak(pass));
    }

    /// A packed function.
    pub fn function(&mut self, name: &'static str, function: Function) {
        self.add(name, boundary::function::table(), leak(function));
    }

    /// A loader. Its name is the kind of library, as an error shows it.
    pub fn loader<L: Loader>(&mut self, name: &'static str) {
        self.add(name, boundary::loader::table::<L>(), Item::new(&()));
    }

    /// A type of key-value store. The name is in lower case.
    pub fn kvstore<S: KvStore>(&mut self, name: &'static str) {
        self.add(name, boundary::kvstore::table::<S>(), Item::new(&()));
    }

    /// A data iterator, which appears in `mx.io` under `name`.
    pub fn iterator<S: DataSource>(&mut self, name: &'static str, doc: &'static str) {
        let open = Box::new(|attrs: &mut Attrs| attrs.parse_all::<S>()?.open());
        let iterator = OfferedIterator { doc, params: describe::<S>, open };
        self.add(name, boundary::iterator::table(), leak(iterator));
    }

    /// A data iterator that is listed, but fails with `reason` when it is created.
    pub fn unavailable_iterator(&mut self, name: &'static str, doc: &'static str, reason: Error) {
        let open = Box::new(move |_: &mut Attrs| Err(reason.clone()));
        let iterator = OfferedIterator { doc, params: Vec::new, open };
        self.add(name, boundary::iterator::table(), leak(iterator));
    }
}
