name: ethosuc
build:
  cmake: zephyr
  kconfig: zephyr/Kconfig
