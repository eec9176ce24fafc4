# CPack's folders follow the builder's umask, and a package has to serve every user.
execute_process(COMMAND chmod -R go=rX ${CPACK_TEMPORARY_DIRECTORY} COMMAND_ERROR_IS_FATAL ANY)
