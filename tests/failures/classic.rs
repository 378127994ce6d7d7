//! `kernstream::classic`. Its state is the process's, so each test has a process.

use kernstream::ContextFlags;
use kernstream::classic::*;

use crate::process::alone;
use crate::support::*;

/// Device 0 of two is current.
fn start() -> Result<()> {
    init_with(Runtime::builder().cpu_devices(2).cpu_workers(2), "cpu")?;
    set_device(0)
}

fn last_kind() -> Option<ErrorKind> {
    get_last_error().map(|error| error.kind())
}

fn on_another_thread<T: Send>(call: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(call).join().unwrap())
}

fn read(source: &kernstream::DeviceBuffer<u32>) -> Result<u32> {
    let mut value = [u32::MAX];
    memcpy_to_host(&mut value, source).map(|()| value[0])
}

#[test]
fn calls_out_of_order_say_what_is_missing() {
    alone(|| {
        for result in [set_device(0), reset_device(0), device_count().map(drop), finalize()] {
            assert!(fails(result, Unavailable).message().contains("classic::init"));
        }
        for _ in 0..2 {
            init("cpu")?;
            fails(init("cpu"), ContextInUse);
            assert_eq!(last_kind(), Some(ContextInUse));
            fails(reset_device(0), InvalidArgument);
            assert!(fails(malloc::<u8>(1), InvalidDevice).message().contains("set_device"));
            get_last_error();
            launch_fn(1, None, (), |_, ()| {});
            assert_eq!(last_kind(), Some(InvalidDevice));
            set_device(0)?;
            finalize()?;
            fails(synchronize_device(), InvalidDevice);
        }
        Ok(())
    });
}

#[test]
fn finalize_runs_what_is_pending() {
    alone(|| {
        start()?;
        let stream = create_stream()?;
        Faults::on(&context()?.device()).add_latency(Duration::from_millis(10));
        let pending = pass(&stream)?;
        finalize()?;
        fails(pass(&stream), ShutDown);
        pending.now_or_never().expect("it has run")
    });
}

#[test]
fn device_0_is_the_chosen_one_and_the_others_follow() {
    alone(|| {
        init_with(Runtime::builder().cpu_devices(3), "cpu:1")?;
        for (ordinal, selector) in (0..).zip(["cpu:1", "cpu:0", "cpu:2"]) {
            set_device(ordinal)?;
            assert_eq!(context()?.device().info().selector(), selector);
        }
        fails(set_device(3), InvalidDevice);
        assert_eq!((get_device()?, device_count()?), (2, 3));
        Ok(())
    });
}

#[test]
fn the_current_device_and_the_last_error_are_each_threads_own() {
    alone(|| {
        start()?;
        let first = default_stream()?.id();
        on_another_thread(|| {
            fails(get_device(), InvalidDevice);
            set_device(0)?;
            assert_eq!(default_stream()?.id(), first);
            set_device(1)?;
            assert_ne!(default_stream()?.id(), first);
            assert_eq!(last_kind(), Some(InvalidDevice));
            Result::Ok(())
        })?;
        assert_eq!((get_device()?, last_kind()), (0, None));
        Ok(())
    });
}

#[test]
fn the_last_reset_of_all_threads_waits_and_then_resets() {
    alone(|| {
        start()?;
        on_another_thread(|| set_device(0))?;
        let (stream, x) = (create_stream()?, malloc::<u32>(1)?);
        let hold = stall(&stream)?;
        reset_device(0)?;
        assert_eq!(read(&x)?, 0);
        hold.release();

        // This one sets the device while `reset_device` waits for it, and so keeps it open.
        Faults::on(&context()?.device()).add_latency(Duration::from_millis(10));
        let setter = stream.host_fn(|| Ok(set_device(0)?))?;
        reset_device(0)?;
        block_on(setter)?;

        fail(&stream, "unreported")?;
        let pending = pass(&stream)?;
        reset_device(0)?;
        pending.now_or_never().expect("it has run")?;
        assert!(last_kind().is_none() && !primary_ctx_get_state(0)?.active);
        fails(get_device(), InvalidDevice);
        fails(pass(&stream), ContextReset);
        set_device(0)?;
        fails(read(&x), ContextReset);
        synchronize_device()
    });
}

#[test]
fn streams_continue_on_failure_by_default() {
    alone(|| {
        start()?;
        for stream in [Some(&create_stream()?), None] {
            let mut x = malloc::<u32>(1)?;
            launch_fn(named("first"), stream, &mut x, |block, _| block.fail("no"));
            launch_fn(named("second"), stream, &mut x, |block, _| block.fail("no"));
            launch_fn(1, stream, &mut x, |_, x| x[0] += 1);
            assert_eq!((read(&x)?, last_kind()), (1, None));
            assert_eq!(culprit(&fails(synchronize_stream(stream), TaskFailed)), "first");
            assert_eq!(last_kind(), Some(TaskFailed));
            synchronize_stream(stream)?;
        }
        Ok(())
    });
}

#[test]
fn stop_on_failure_stops_the_device_until_a_resume_or_a_reset() {
    alone(|| {
        start()?;
        let mut x = malloc::<u32>(1)?;
        set_stream_failure_mode(None, STOP_ON_FAILURE)?;
        launch_fn(named("root"), None, &mut x, |block, _| block.fail("no"));
        fails(synchronize_device(), TaskFailed);
        fails(read(&x), Stopped);
        launch_fn(1, &create_stream()?, (), |_, ()| {});
        assert_eq!(last_kind(), Some(Stopped));
        context()?.resume();
        assert_eq!(culprit(&fails(read(&x), DependencyFailed)), "root");

        Faults::on(&context()?.device()).lose_device();
        fails(set_device(0), DeviceLost);
        reset_device(0)?;
        set_device(0)?;
        assert_eq!((read(&malloc(1)?)?, default_stream()?.failure_mode()), (0, Continue));
        Ok(())
    });
}

#[test]
fn a_synchronous_copy_has_its_own_result_and_waits_only_for_its_buffers() {
    alone(|| {
        start()?;
        let (mut x, mut pinned) = (malloc::<u32>(1)?, malloc_host::<u32>(1)?);
        Faults::on(&context()?.device()).fail_nth_task(1);
        let (error, line) = (fails(memcpy_to_device(&mut x, &[1]), TaskFailed), line!());
        assert_eq!(error.task().unwrap().location().line(), line);
        synchronize_device()?;

        let _never = stall(&default_stream()?)?;
        memcpy_to_device(&mut x, &[2])?;
        let stream = create_stream()?;
        launch_fn(1, &stream, &mut x, |_, x| x[0] *= 10);
        memcpy(&mut pinned, &x)?;
        assert_eq!(read_host(&pinned)?, [20]);

        let mut longer = [9; 2];
        fails(memcpy_to_host(&mut longer, &x), InvalidArgument);
        assert_eq!((longer, last_kind()), ([9; 2], Some(InvalidArgument)));
        Ok(())
    });
}

#[test]
fn destroying_a_stream_waits_and_leaves_its_failure_to_the_device() {
    alone(|| {
        start()?;
        Faults::on(&context()?.device()).add_latency(Duration::from_millis(10));
        let stream = create_stream()?;
        let task = fail(&stream, "root")?;
        destroy_stream(stream);
        assert!(task.is_done() && last_kind().is_none());
        fails(synchronize_device(), TaskFailed);
        Ok(())
    });
}

#[test]
fn the_five_operations_on_a_primary_context_count() {
    alone(|| {
        init("cpu")?;
        let state = || primary_ctx_get_state(0).map(|state| (state.active, state.flags));
        primary_ctx_set_flags(0, ContextFlags::Blocking)?;
        let (first, second) = (primary_ctx_retain(0)?, primary_ctx_retain(0)?);
        primary_ctx_release(first);
        fails(primary_ctx_set_flags(0, ContextFlags::Auto), ContextInUse);
        primary_ctx_release(second);
        assert_eq!(state()?, (false, ContextFlags::Blocking));

        set_device(0)?;
        let _never = stall(&default_stream()?)?;
        let pending = pass(&default_stream()?)?;
        primary_ctx_reset(0)?;
        fails(block_on(pending), ContextReset);
        assert_eq!(state()?, (false, ContextFlags::Blocking));
        assert_eq!((read(&malloc(1)?)?, state()?.0), (0, true));
        Ok(())
    });
}

#[test]
#[cfg(feature = "modules")]
fn every_form_of_launch_runs_a_kernel_from_a_file() {
    use kernstream::{ArgList, PackedArgs};
    const SOURCE: &str = "
        KS_KERNEL(append, KS_OUT(uint32_t, x), KS_VALUE(uint64_t, digit)) { *x = *x * 10 + digit; }";
    alone(|| {
        start()?;
        let (context, file) = (context()?, tempfile::NamedTempFile::new().unwrap());
        let (mut x, mut packed) = (malloc::<u32>(1)?, malloc::<u64>(2)?);
        let (address, config) = (x.address().unwrap(), || named("configured"));
        // SAFETY: the module is the source above, whose one thread writes the one element of `x`.
        unsafe {
            std::fs::write(&file, block_on(block_on(context.compile(SOURCE))?.binary())?).unwrap();
            let append = binary_get_function(&binary_load_from_file(&file)?, "append")?;
            launch(&append, 1, None, (&mut x, 1u64));
            memcpy_to_device(&mut packed, &[address, 2])?;
            launch_kernel(&append, 1, PackedArgs::device(&packed).uses(&mut x), None)?;
            memcpy_to_device(&mut packed, &[address, 3])?;
            launch_kernel_v2(&append, config(), PackedArgs::device(&packed).uses(&mut x), None)?;
            let mut list = ArgList::new();
            list.push(&mut x)?;
            list.push(4u64)?;
            launch_kernel_with_config(&append, config(), None, &list)?;
            let on_host = [address, 5];
            let args = PackedArgs::host(&on_host).uses(&mut x);
            launch_kernel_with_host_args(&append, config(), None, args)?;
            assert_eq!((read(&x)?, last_kind()), (12345, None));

            let ((), line) = (launch(&append, 1, None, (&mut x,)), line!());
            let error = get_last_error().unwrap();
            assert_eq!(
                (error.kind(), error.task().unwrap().location().line()),
                (InvalidArgument, line)
            );
        }
        Ok(())
    });
}

#[tokio::test]
async fn blocking_inside_a_tokio_task_outlasts_its_budget() -> Result<()> {
    let (_, stream) = open().await?;
    (0..1000).try_for_each(|_| block_on(pass(&stream)?))
}
