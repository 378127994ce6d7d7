//! The blocking style of the Ascend and HIP runtimes.
