//! Which column group holds what. A table records this nowhere but in its storage hint.

use std::collections::{HashMap, HashSet};

use super::hint::{Clause, Item, parse_hint};
use crate::error::{Error, Result, ensure};
use crate::limits;
use crate::scan::{Entry, Expr, MapPart};
use crate::source::records::RecordLayout;
use crate::value::{Column, Type};

/// A column of a group.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    /// Named by its dotted path.
    pub(crate) column: Column,
    /// Positions in the schema, from the column down.
    pub(crate) path: Vec<usize>,
    /// For a *key column*, sorted. The map's other entries are in the column with the same path and no keys.
    pub(crate) keys: Option<Vec<String>>,
}

#[derive(Clone, Debug)]
pub(crate) struct GroupPlan {
    pub(crate) name: String,
    pub(crate) columns: Vec<Stored>,
    /// Its options. The default group's clause has no items.
    pub(crate) clause: Clause,
}

/// A group's number, and a column's within it.
type ColumnInGroup = (usize, usize);

pub(crate) struct Storage {
    pub(crate) groups: Vec<GroupPlan>,
    /// The columns without keys, by path.
    whole: HashMap<Vec<usize>, ColumnInGroup>,
    keyed: HashMap<Vec<usize>, Vec<ColumnInGroup>>,
    /// The number of fields of each split record.
    split: HashMap<Vec<usize>, usize>,
}

/// The memory that the groups' columns may still take. Each has its own copy of its path and type, so a short hint
/// can ask for far more than its length.
struct Allowance(usize);

impl Allowance {
    fn spend(&mut self, column: &Column) -> Result<()> {
        let cost = size_of::<Column>() + column.name.len();
        ensure!(cost <= self.0, "its groups' schemas are over the limit of {} MiB", limits::META_BYTES >> 20);
        self.0 -= cost;
        self.spend_on_type(&column.ty)
    }

    fn spend_on_type(&mut self, ty: &Type) -> Result<()> {
        match ty {
            Type::Record(fields) => fields.iter().try_for_each(|field| self.spend(field)),
            Type::Collection { element, fields } => {
                self.spend(&Column::new(element.as_deref().unwrap_or_default(), Type::Bytes))?;
                fields.iter().try_for_each(|field| self.spend(field))
            }
            Type::Map(values) => self.spend(&Column::new("", Type::Bytes)).and_then(|()| self.spend_on_type(values)),
            _ => Ok(()),
        }
    }
}

/// Finds fields by name in time that does not grow with their number.
#[derive(Default)]
struct Names<'a>(HashMap<Vec<usize>, HashMap<&'a str, usize>>);

impl<'a> Names<'a> {
    fn resolve(&mut self, schema: &'a [Column], item: &Item) -> Result<Stored> {
        let dotted = item.path.join(".");
        let (mut path, mut ty): (_, Option<&Type>) = (Vec::new(), None);
        for name in &item.path {
            let fields = match ty {
                None => schema,
                Some(Type::Record(fields)) => fields,
                Some(_) => {
                    return Err(Error::data(format_args!("`{dotted}` passes through a column that is not a record")));
                }
            };
            let positions = || fields.iter().enumerate().map(|(at, field)| (field.name.as_str(), at)).collect();
            let at = self.0.entry(path.clone()).or_insert_with(positions).get(name.as_str());
            let at = *at.ok_or_else(|| Error::data(format_args!("`{dotted}` is not in the schema")))?;
            path.push(at);
            ty = Some(&fields[at].ty);
        }
        let ty = ty.cloned().unwrap_or(Type::Bytes);
        ensure!(item.keys.is_none() || matches!(ty, Type::Map(_)), "`{dotted}` is given keys, but is not a map");
        let keys = item.keys.clone().map(|mut keys| {
            keys.sort_unstable();
            keys.dedup();
            keys
        });
        Ok(Stored { column: Column::new(dotted, ty), path, keys })
    }
}

impl Storage {
    pub(crate) fn new(schema: &[Column], hint: &str) -> Result<Self> {
        let mut this = Self { groups: Vec::new(), whole: HashMap::new(), keyed: HashMap::new(), split: HashMap::new() };
        let (mut default, mut names, mut taken_keys) = (None, Names::default(), HashSet::new());
        let mut allowance = Allowance(limits::META_BYTES);
        for clause in parse_hint(hint)? {
            if clause.items.is_empty() {
                ensure!(default.replace(clause).is_none(), "it has two clauses without columns");
                continue;
            }
            let resolve = |item| {
                let stored = names.resolve(schema, item)?;
                allowance.spend(&stored.column).map(|()| stored)
            };
            let columns = clause.items.iter().map(resolve).collect::<Result<Vec<_>>>()?;
            for Stored { column, path, keys } in &columns {
                for key in keys.iter().flatten() {
                    ensure!(
                        taken_keys.insert((path.clone(), key.clone())),
                        "the key `{key}` of `{}` is in two groups",
                        column.name
                    );
                }
            }
            this.add_group(columns, clause)?;
        }
        this.split = names
            .0
            .into_iter()
            .filter(|(path, _)| !path.is_empty())
            .map(|(path, fields)| (path, fields.len()))
            .collect();
        let mut rest = Vec::new();
        this.visit_unplaced(schema, &[], "", &mut |stored| {
            allowance.spend(&stored.column).map(|()| rest.push(stored))
        })?;
        if !rest.is_empty() {
            this.add_group(rest, default.unwrap_or_default())?;
        }
        this.name_groups()?;
        Ok(this)
    }

    fn add_group(&mut self, columns: Vec<Stored>, clause: Clause) -> Result<()> {
        let mut paths = HashSet::new();
        for (at, Stored { column, path, keys }) in columns.iter().enumerate() {
            let place = (self.groups.len(), at);
            ensure!(paths.insert(path), "`{}` is twice in one group", column.name);
            match keys {
                Some(_) => self.keyed.entry(path.clone()).or_default().push(place),
                None => ensure!(self.whole.insert(path.clone(), place).is_none(), "`{}` is in two groups", column.name),
            }
        }
        self.groups.push(GroupPlan { name: clause.name.clone().unwrap_or_default(), columns, clause });
        Ok(())
    }

    fn visit_unplaced(
        &self,
        fields: &[Column],
        parent: &[usize],
        prefix: &str,
        visit: &mut impl FnMut(Stored) -> Result<()>,
    ) -> Result<()> {
        for (at, field) in fields.iter().enumerate() {
            let (path, name) = ([parent, &[at]].concat(), [prefix, &field.name].concat());
            match &field.ty {
                Type::Record(fields) if self.split.contains_key(&path) => {
                    self.visit_unplaced(fields, &path, &format!("{name}."), visit)?;
                }
                _ if self.whole.contains_key(&path) => {}
                ty => visit(Stored { column: Column::new(name, ty.clone()), path, keys: None })?,
            }
        }
        Ok(())
    }

    fn name_groups(&mut self) -> Result<()> {
        let mut taken = HashSet::new();
        for name in self.groups.iter().filter_map(|group| group.clause.name.clone()) {
            ensure!(taken.insert(name.clone()), "two groups are named `{name}`");
        }
        let digits = (self.groups.len() - taken.len()).to_string().len();
        let free = (0..).map(|number: usize| format!("CG{number:0digits$}")).filter(|name| !taken.contains(name));
        for (group, name) in self.groups.iter_mut().filter(|group| group.name.is_empty()).zip(free) {
            group.name = name;
        }
        Ok(())
    }

    /// Whether the record at `path` has fields in more than one place.
    pub(crate) fn is_split_record(&self, path: &[usize]) -> bool {
        self.split.contains_key(path)
    }

    /// How to get what is at `path`. Each group that this needs is passed to `need`, which says whether it is live.
    fn expr(&self, path: &[usize], keys: Option<&Vec<String>>, need: &mut impl FnMut(usize) -> bool) -> Expr {
        let mut stored = |(slot, column): ColumnInGroup, fields: &[usize]| {
            if need(slot) { Expr::Stored { slot, column, fields: fields.to_vec() } } else { Expr::Null }
        };
        if let Some((depth, place)) = (1..path.len()).find_map(|depth| Some((depth, self.whole.get(&path[..depth])?))) {
            return stored(*place, &path[depth..]).with_keys(keys);
        }
        let Some(&whole) = self.whole.get(path) else {
            let fields = 0..self.split.get(path).copied().unwrap_or(0);
            return Expr::Record(fields.map(|at| self.expr(&[path, &[at]].concat(), None, need)).collect());
        };
        let Some(key_columns) = self.keyed.get(path) else { return stored(whole, &[]).with_keys(keys) };
        // The remainder comes first, so that a key column's entry overrides a null left there.
        let (mut parts, mut unplaced) = (Vec::new(), keys.cloned());
        for &place in key_columns {
            let held = self.groups[place.0].columns[place.1].keys.as_deref().unwrap_or_default();
            let wanted: Vec<String> =
                held.iter().filter(|key| keys.is_none_or(|keys| keys.contains(key))).cloned().collect();
            if let Some(unplaced) = &mut unplaced {
                unplaced.retain(|key| !held.contains(key));
            }
            if !wanted.is_empty() {
                parts.push(MapPart { map: stored(place, &[]), keys: Some(wanted) });
            }
        }
        if unplaced.as_ref().is_none_or(|keys| !keys.is_empty()) {
            parts.insert(0, MapPart { map: stored(whole, &[]), keys: unplaced });
        }
        Expr::Map(parts)
    }
}

/// A table's storage, less the groups that have been dropped since.
pub(super) struct Remaining {
    pub(super) storage: Storage,
    pub(super) dropped: Vec<bool>,
}

impl RecordLayout for Remaining {
    fn place(&self, entries: &[Option<Entry>]) -> Vec<Expr> {
        let mut any_live = false;
        let mut need = |group: usize| {
            any_live |= !self.dropped[group];
            !self.dropped[group]
        };
        let mut expr = |entry: &Entry| self.storage.expr(&entry.path, entry.keys.as_ref(), &mut need);
        let exprs = entries.iter().map(|entry| entry.as_ref().map_or(Expr::Null, &mut expr)).collect();
        // As in Zebra, a row that needs only dropped groups is null throughout, split records included.
        if any_live { exprs } else { vec![Expr::Null; entries.len()] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::parse_schema;

    fn groups(schema: &str, hint: &str) -> String {
        let describe = |group: &GroupPlan| {
            format!(
                "{}({})",
                group.name,
                group.columns.iter().map(|stored| &*stored.column.name).collect::<Vec<_>>().join(" ")
            )
        };
        match Storage::new(&parse_schema(schema).unwrap(), hint) {
            Ok(storage) => storage.groups.iter().map(describe).collect::<Vec<_>>().join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn hints_give_groups() {
        let schema = "a:int,r:record(x:int,y:string),m:map(int)";
        for (hint, wanted) in [
            ("", "CG0(a r m)"),
            ("[r.y,m#{k|j}];[a] as A", "CG0(r.y m) A(a) CG1(r.x m)"),
            ("[a] as CG0; [r]; as Rest", "CG0(a) CG1(r) Rest(m)"),
            ("[a];[a]", "`a` is in two groups"),
            ("[m#{k}];[m#{k}]", "the key `k` of `m` is in two groups"),
            ("[a.x]", "`a.x` passes through a column that is not a record"),
        ] {
            assert_eq!(groups(schema, hint), wanted);
        }
        assert!(groups("a,b,c,d,e,f,g,h,i,j", "[a];[b];[c];[d];[e];[f];[g];[h];[i]").ends_with("CG08(i) CG09(j)"));
    }
}
