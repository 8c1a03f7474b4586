//! Finds the ports of this machine, and opens the one that a rank is to use.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use oxcoll_config::{AdapterSettings, OffloadMode, Settings};
use serde::Serialize;

use crate::ibv::sys::*;
use crate::ibv::{self, Context, Domain, Ibverbs};

const SYSFS: &str = "/sys/class/infiniband";

/// Why this process cannot use an adapter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{detail}")]
pub struct Unusable {
    pub code: UnusableCode,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum UnusableCode {
    NoLibrary,
    NoDevice,
    PortDown,
    /// The only devices are emulated in software, and none was asked for.
    Emulated,
    Failed,
}

fn unusable(code: UnusableCode, detail: impl Into<String>) -> Unusable {
    Unusable { code, detail: detail.into() }
}

/// A port of an RDMA device, with the device's limits.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    pub name: String,
    pub port: u8,
    pub active: bool,
    pub emulated: bool,
    /// `InfiniBand`, `RoCE v2` or `RoCE v1`.
    pub link_layer: &'static str,
    pub numa_node: Option<u32>,
    pub gid_index: u8,
    pub gid: Ipv6Addr,
    pub mtu: usize,
    pub max_message: usize,
    pub max_requests: usize,
    /// Scatter/gather entries of a send or a receive.
    pub max_entries: usize,
    pub max_read_entries: usize,
    pub max_outstanding_reads: u8,
    pub atomics: bool,
    pub multicast: bool,
    pub on_demand_paging: bool,
    /// Whether a forked child keeps registered pages. If not, oxcoll registers none of the program's memory.
    pub fork_safe: bool,
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DeviceInfo { name, port, link_layer, mtu, gid_index, max_entries, .. } = self;
        let state = if self.active { "active" } else { "down" };
        write!(out, "{name}:{port} ({link_layer}, {state}, GID {gid_index}, MTU {mtu}, {max_entries} gather entries")?;
        let features = [
            (self.atomics, "atomics"),
            (self.multicast, "multicast"),
            (self.on_demand_paging, "on-demand paging"),
            (self.emulated, "emulated"),
            (!self.fork_safe, "no zero copy, as forking would be unsafe"),
        ];
        features.iter().filter(|(has, _)| *has).try_for_each(|(_, feature)| write!(out, ", {feature}"))?;
        write!(out, ")")
    }
}

/// Every port of this machine that libibverbs can open, active or not.
pub fn devices() -> Result<Vec<DeviceInfo>, Unusable> {
    let listed = listed_ports(Path::new(SYSFS))?;
    let library = library()?;
    let (mut found, mut failure) = (Vec::new(), None);
    for port in listed {
        match Context::open(library, &port.name).and_then(|context| port.query(&context, None)) {
            Ok((info, _)) => found.push(info),
            Err(error) => failure = Some(port.failed(error)),
        }
    }
    failure.filter(|_| found.is_empty()).map_or(Ok(found), Err)
}

/// The port that a job's first rank on this machine would use.
pub fn chosen_device(settings: &Settings) -> Result<DeviceInfo, Unusable> {
    Port::open(settings, 0).map(|port| port.info)
}

fn library() -> Result<&'static Ibverbs, Unusable> {
    Ibverbs::get().map_err(|error| unusable(UnusableCode::NoLibrary, error))
}

/// What sysfs says of a port, which is enough to choose one without loading the library.
#[derive(Clone, Debug)]
struct Listed {
    name: String,
    port: u8,
    active: bool,
    emulated: bool,
    numa_node: Option<u32>,
    folder: PathBuf,
}

fn entries(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

fn text(file: PathBuf) -> String {
    std::fs::read_to_string(file).unwrap_or_default().trim().to_owned()
}

fn listed_ports(sysfs: &Path) -> Result<Vec<Listed>, Unusable> {
    let mut ports = Vec::new();
    for name in entries(sysfs) {
        let device = sysfs.join(&name);
        // The software providers name the network interface that they run on.
        let emulated = device.join("parent").is_file() || !device.join("device").exists();
        let numa_node = text(device.join("device/numa_node")).parse().ok();
        for port in entries(&device.join("ports")).iter().filter_map(|port| port.parse::<u8>().ok()) {
            let folder = device.join(format!("ports/{port}"));
            let active = text(folder.join("state")).ends_with(" ACTIVE");
            ports.push(Listed { name: name.clone(), port, active, emulated, numa_node, folder });
        }
    }
    if ports.is_empty() {
        return Err(unusable(UnusableCode::NoDevice, format!("no RDMA device in {}", sysfs.display())));
    }
    Ok(ports)
}

fn names(ports: &[Listed]) -> String {
    ports.iter().map(|port| format!("{}:{}", port.name, port.port)).collect::<Vec<_>>().join(", ")
}

/// The ports that may be used, best first.
fn candidates(all: Vec<Listed>, settings: &Settings, rank: usize, near: Option<u32>) -> Result<Vec<Listed>, Unusable> {
    let wanted = &settings.adapter.devices;
    let mut ports = all.clone();
    if !wanted.is_empty() {
        ports.retain(|it| wanted.iter().any(|w| w.name == it.name && w.port.is_none_or(|port| port == it.port)));
        if ports.is_empty() {
            let detail = format!("OXCOLL_DEVICE names none of this machine's ports, which are {}", names(&all));
            return Err(unusable(UnusableCode::NoDevice, detail));
        }
    } else if settings.strongest_offload() != OffloadMode::Require {
        ports.retain(|port| !port.emulated);
        if ports.is_empty() {
            let detail = format!("{} is emulated in software; name it in OXCOLL_DEVICE to use it", names(&all));
            return Err(unusable(UnusableCode::Emulated, detail));
        }
    }
    if !ports.iter().any(|port| port.active) {
        return Err(unusable(UnusableCode::PortDown, format!("no port is active among {}", names(&ports))));
    }
    ports.retain(|port| port.active);
    // Only ports that were listed together are known to be on one fabric, so only those are dealt out to the ranks.
    let turn = if wanted.len() > 1 { rank % ports.len() } else { 0 };
    ports.rotate_left(turn);
    ports.sort_by_key(|port| (port.emulated, port.numa_node != near));
    Ok(ports)
}

fn current_numa_node() -> Option<u32> {
    let (mut cpu, mut node) = (0u32, 0u32);
    // SAFETY: the kernel writes the two integers.
    (unsafe { libc::syscall(libc::SYS_getcpu, &mut cpu, &mut node, 0usize) } == 0).then_some(node)
}

impl Listed {
    fn failed(&self, error: ibv::Error) -> Unusable {
        unusable(UnusableCode::Failed, format!("{}:{}: {error}", self.name, self.port))
    }

    fn is_roce_v2(&self, gid_index: u8) -> bool {
        text(self.folder.join(format!("gid_attrs/types/{gid_index}"))) == "RoCE v2"
    }

    /// The entry most likely to be routed: RoCE v2 before v1, and IPv4 before IPv6 before a link-local address.
    fn best_gid(&self, context: &Context, table_len: i32) -> u8 {
        let used = (0..table_len.min(256)).map(|index| index as u8);
        let used = used.filter_map(|index| Some((index, Ipv6Addr::from_bits(context.gid(self.port, index)?))));
        let best = used.min_by_key(|&(index, gid)| {
            (!self.is_roce_v2(index), gid.to_ipv4_mapped().is_none(), gid.is_unicast_link_local())
        });
        best.map_or(0, |(index, _)| index)
    }

    fn query(&self, context: &Context, gid_index: Option<u8>) -> ibv::Result<(DeviceInfo, ibv_port_attr)> {
        let (device, port) = (context.attributes()?, context.port(self.port)?);
        let ethernet = port.link_layer == IBV_LINK_LAYER_ETHERNET;
        let gid_index =
            gid_index.unwrap_or_else(|| if ethernet { self.best_gid(context, port.gid_tbl_len) } else { 0 });
        let info = DeviceInfo {
            name: self.name.clone(),
            port: self.port,
            active: port.state == IBV_PORT_ACTIVE,
            emulated: self.emulated,
            link_layer: match ethernet {
                false => "InfiniBand",
                true if self.is_roce_v2(gid_index) => "RoCE v2",
                true => "RoCE v1",
            },
            numa_node: self.numa_node,
            gid_index,
            gid: Ipv6Addr::from_bits(context.gid(self.port, gid_index).unwrap_or(0)),
            mtu: 128 << port.active_mtu,
            max_message: port.max_msg_sz as usize,
            max_requests: device.max_qp_wr as usize,
            max_entries: device.max_sge as usize,
            max_read_entries: device.max_sge_rd.clamp(1, device.max_sge.max(1)) as usize,
            max_outstanding_reads: device.max_qp_rd_atom.min(device.max_qp_init_rd_atom).min(255) as u8,
            atomics: device.atomic_cap != IBV_ATOMIC_NONE,
            multicast: device.max_mcast_grp > 0,
            on_demand_paging: context.pages_on_demand(),
            fork_safe: context.survives_fork(),
        };
        Ok((info, port))
    }
}

/// The port that this rank uses.
pub struct Port {
    pub domain: Arc<Domain>,
    pub info: DeviceInfo,
    pub attributes: ibv_port_attr,
    pub settings: AdapterSettings,
    partition_index: u16,
}

impl Port {
    pub fn open(settings: &Settings, rank: usize) -> Result<Port, Unusable> {
        let mut listed = listed_ports(Path::new(SYSFS))?;
        if settings.injects("port-down", rank) {
            listed.iter_mut().for_each(|port| port.active = false);
        }
        let ports = candidates(listed, settings, rank, current_numa_node())?;
        let library = library()?;
        let open = |port: &Listed| Port::open_listed(library, port, &settings.adapter).map_err(|why| port.failed(why));
        ports[1..].iter().fold(open(&ports[0]), |best, next| best.or_else(|why| open(next).map_err(|_| why)))
    }

    fn open_listed(library: &'static Ibverbs, listed: &Listed, settings: &AdapterSettings) -> ibv::Result<Port> {
        let context = Context::open(library, &listed.name)?;
        let (info, attributes) = listed.query(&context, settings.gid_index)?;
        if info.gid.is_unspecified() {
            return Err(ibv::Error(format!("entry {} of its GID table is empty", info.gid_index)));
        }
        if info.max_outstanding_reads == 0 {
            return Err(ibv::Error("it has no RDMA read".into()));
        }
        let partition_index = match settings.pkey {
            None => 0,
            // The top bit says whether membership is full, and is no part of the name.
            Some(key) => (0..attributes.pkey_tbl_len)
                .find(|&index| context.partition_key(info.port, index).is_some_and(|it| (it ^ key) & 0x7fff == 0))
                .ok_or_else(|| ibv::Error(format!("it is no member of partition {key:#06x}")))?,
        };
        Ok(Port { domain: Domain::new(context)?, info, attributes, settings: settings.clone(), partition_index })
    }

    /// The port's number and the index of its partition key.
    pub fn attachment(&self) -> (u8, u16) {
        (self.info.port, self.partition_index)
    }

    pub fn is_ethernet(&self) -> bool {
        self.attributes.link_layer == IBV_LINK_LAYER_ETHERNET
    }

    pub fn route_to(&self, lid: u16, gid: u128) -> ibv_ah_attr {
        let other_subnet = gid >> 64 != self.info.gid.to_bits() >> 64;
        ibv_ah_attr {
            dgid: [((gid >> 64) as u64).to_be(), (gid as u64).to_be()],
            sgid_index: self.info.gid_index,
            hop_limit: 64,
            traffic_class: self.settings.traffic_class,
            dlid: lid,
            sl: self.settings.service_level,
            is_global: (self.is_ethernet() || other_subnet || self.attributes.flags & IBV_QPF_GRH_REQUIRED != 0).into(),
            port_num: self.info.port,
            ..<_>::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Chooses among two adapters on different NUMA nodes, one of them with a dead port, and an emulated one.
    fn choose(devices: &[&str], pairs: &[(&str, &str)], rank: usize, near: u32) -> Result<String, UnusableCode> {
        let sysfs = tempfile::tempdir().unwrap();
        let files = [
            ("mlx5_0/device/numa_node", "0"),
            ("mlx5_0/ports/1/state", "1: DOWN"),
            ("mlx5_0/ports/2/state", "4: ACTIVE"),
            ("mlx5_1/device/numa_node", "1"),
            ("mlx5_1/ports/1/state", "4: ACTIVE"),
            ("rxe0/parent", "eth0"),
            ("rxe0/ports/1/state", "4: ACTIVE"),
        ];
        for (file, text) in files.iter().filter(|(file, _)| devices.iter().any(|device| file.starts_with(device))) {
            let file = sysfs.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
        }
        let settings = Settings::from_pairs(pairs.iter().copied()).unwrap().settings;
        let ports = listed_ports(sysfs.path()).and_then(|all| candidates(all, &settings, rank, Some(near)));
        ports.map(|ports| names(&ports[..1])).map_err(|why| why.code)
    }

    #[test]
    fn the_nearest_active_port_is_the_default() {
        assert_eq!(choose(&["mlx5", "rxe"], &[], 0, 0).unwrap(), "mlx5_0:2");
        assert_eq!(choose(&["mlx5", "rxe"], &[], 0, 1).unwrap(), "mlx5_1:1");
        assert_eq!(choose(&["mlx5", "rxe"], &[("OXCOLL_OFFLOAD", "require")], 1, 7).unwrap(), "mlx5_0:2");
        assert_eq!(choose(&[], &[], 0, 0), Err(UnusableCode::NoDevice));
    }

    #[test]
    fn an_emulated_device_must_be_asked_for() {
        assert_eq!(choose(&["rxe"], &[], 0, 0), Err(UnusableCode::Emulated));
        assert_eq!(choose(&["rxe"], &[("OXCOLL_DEVICE", "rxe0")], 0, 0).unwrap(), "rxe0:1");
        assert_eq!(choose(&["rxe"], &[("OXCOLL_OFFLOAD", "require")], 0, 0).unwrap(), "rxe0:1");
    }

    #[test]
    fn named_ports_are_honoured_and_dealt_out() {
        let named = |list, rank| choose(&["mlx5"], &[("OXCOLL_DEVICE", list)], rank, 7);
        assert_eq!(named("mlx5_0:1", 0), Err(UnusableCode::PortDown));
        assert_eq!(named("mlx5_9", 0), Err(UnusableCode::NoDevice));
        assert_eq!(named("mlx5_0,mlx5_1", 0).unwrap(), "mlx5_0:2");
        assert_eq!(named("mlx5_0,mlx5_1", 1).unwrap(), "mlx5_1:1");
    }
}
