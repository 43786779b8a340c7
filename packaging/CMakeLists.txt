# SPDX-License-Identifier: MIT
# What `make install` installs. Each component is the Debian package of the same name. Nothing here
# depends on the prefix until it is installed.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(source ${PROJECT_SOURCE_DIR})
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(npu npumgrd PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})

# Installs `template` as `path`, with @prefix@ and the variables of this file filled in.
function(install_template template path component)
  cmake_path(GET path FILENAME name)
  cmake_path(GET path PARENT_PATH folder)
  set(filled ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set(prefix @prefix@)
  configure_file(${template} ${filled}.in @ONLY)
  install(CODE "get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}\" ABSOLUTE)
                configure_file([[${filled}.in]] [[${filled}]] @ONLY)" COMPONENT ${component})
  install(FILES ${filled} DESTINATION ${folder} COMPONENT ${component})
endfunction()

# Installs a command with its completion and its manual page, which both come from its --help.
function(install_command name component)
  install(TARGETS ${name} COMPONENT ${component})
  install(FILES completion.bash RENAME ${name} COMPONENT ${component}
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  if(CMAKE_CROSSCOMPILING)
    return()
  endif()
  set(page ${CMAKE_CURRENT_BINARY_DIR}/${name}.1)
  add_custom_command(
    OUTPUT ${page}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/write-manual $<TARGET_FILE:${name}> ${PROJECT_VERSION} ${page}
    DEPENDS ${name} write-manual
    VERBATIM)
  add_custom_target(${name}-manual ALL DEPENDS ${page})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT ${component})
endfunction()

install(TARGETS npu_shared npumgr EXPORT npu INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}
        LIBRARY COMPONENT libnpu0 NAMELINK_COMPONENT libnpu-dev)

install(TARGETS npu_headers npumgr_headers EXPORT npu)
set_target_properties(npu_headers PROPERTIES EXPORT_NAME headers)
install(EXPORT npu FILE npuConfig.cmake NAMESPACE npu:: COMPONENT libnpu-dev
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/npu)
write_basic_package_version_file(npuConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/npuConfigVersion.cmake COMPONENT libnpu-dev
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/npu)
foreach(library npu npumgr)
  install_template(library.pc.in ${CMAKE_INSTALL_LIBDIR}/pkgconfig/${library}.pc libnpu-dev)
endforeach()
install(DIRECTORY ${source}/userspace/include/ ${source}/userspace/npumgr/include/ ${source}/uapi/
        TYPE INCLUDE COMPONENT libnpu-dev PATTERN CMakeLists.txt EXCLUDE)
install(DIRECTORY ${source}/examples TYPE DOC COMPONENT libnpu-dev PATTERN CMakeLists.txt EXCLUDE)

foreach(command npu npu-device npu-ioctl)
  install_command(${command} npu-tools)
endforeach()
install(FILES npu-device.service DESTINATION lib/systemd/system COMPONENT npu-tools)
install(FILES 70-npu.rules DESTINATION lib/udev/rules.d COMPONENT npu-tools)
install(DIRECTORY ${source}/docs TYPE DOC COMPONENT npu-tools)
install(FILES ${source}/README.md ${source}/CHANGELOG.md TYPE DOC COMPONENT npu-tools)

# As in the build folder, npu-vm finds these in ../share/npu.
install_command(npu-vm npu-vm)
install(DIRECTORY ${source}/kernel ${source}/uapi ${source}/tools/npu-vm/guest
        DESTINATION share/npu COMPONENT npu-vm USE_SOURCE_PERMISSIONS
        REGEX "/(CMakeLists.txt|build-for-newest|lint-module|load-module)$" EXCLUDE)
install(DIRECTORY ${source}/scripts/kernel-config DESTINATION share/npu/scripts COMPONENT npu-vm)
install(PROGRAMS ${source}/scripts/kernel ${source}/scripts/arm64-toolchain
        DESTINATION share/npu/scripts COMPONENT npu-vm)
install(FILES ${source}/scripts/cache.sh DESTINATION share/npu/scripts COMPONENT npu-vm)

set(bus sr.odl.NPUManager)
install_command(npumgrd npu-service)
install(FILES npumgrd.service DESTINATION lib/systemd/system COMPONENT npu-service)
install(FILES npumgr.sysusers RENAME npumgr.conf DESTINATION lib/sysusers.d COMPONENT npu-service)
install(FILES ${bus}.conf DESTINATION share/dbus-1/system.d COMPONENT npu-service)
install(FILES ${bus}.service DESTINATION share/dbus-1/system-services COMPONENT npu-service)
block()
  set(CMAKE_INSTALL_FULL_BINDIR @prefix@/${CMAKE_INSTALL_BINDIR})
  install_template(${bus}.session.service.in share/dbus-1/services/${bus}.service npu-service)
endblock()

set(module src/npu-${PROJECT_VERSION})
install(DIRECTORY ${source}/kernel/ ${source}/uapi DESTINATION ${module} COMPONENT npu-dkms
        FILES_MATCHING REGEX "(/Kbuild|\\.[ch])$" REGEX "/kernel/tests$" EXCLUDE)
install_template(dkms.conf.in ${module}/dkms.conf npu-dkms)

if(TARGET npu_litert)
  set_target_properties(npu_litert npu_onnxruntime PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS npu_litert npu_onnxruntime DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT npu-plugins)
endif()
