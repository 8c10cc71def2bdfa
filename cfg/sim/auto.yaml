# The first installed simulator that has the task and suits the device.
name: auto
target: null # module:Class of your own simulator
