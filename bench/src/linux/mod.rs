//! One contender on one workload.

mod contenders;
mod floor;
mod workloads;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub fn measure(arguments: &[String]) -> Result<()> {
    let [contender, workload, rate, file] = arguments else {
        return Err("usage: hosted-bench CONTENDER WORKLOAD RATE FILE".into());
    };
    let workload = workloads::named(workload).ok_or("no such workload")?;
    let finish = contenders::start(contender, rate.parse()?, file)?;
    let before = workloads::user_seconds();
    workload();
    println!("user_seconds={}", workloads::user_seconds() - before);
    println!("samples={}", finish()?);
    Ok(())
}
