<?xml version="1.0" encoding="UTF-8"?>
<!-- java.mk builds the native library and the generated sources first: run `make java`. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>netreel</groupId>
  <artifactId>netreel</artifactId>
  <version>0.1.0</version>
  <name>netreel</name>
  <description>Event loops and handler pipelines for TCP, UDP and Unix sockets</description>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <maven.compiler.release>17</maven.compiler.release>
    <root>${project.basedir}/../..</root>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>5.11.4</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>io.netty</groupId>
      <artifactId>netty-handler</artifactId>
      <version>4.2.22.Final</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <directory>${root}/build/java/maven</directory>
    <resources>
      <resource>
        <directory>${root}/build/java/resources</directory>
      </resource>
    </resources>
    <plugins>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <compilerArgs>
            <arg>-Xlint:all</arg>
            <arg>-Werror</arg>
          </compilerArgs>
        </configuration>
        <executions>
          <execution>
            <id>default-compile</id>
            <configuration>
              <compileSourceRoots>
                <sourceRoot>${project.basedir}/src/main/java</sourceRoot>
                <sourceRoot>${root}/build/java/generated</sourceRoot>
              </compileSourceRoots>
              <compilerArgs combine.children="append">
                <arg>-Xdoclint:all,-missing</arg>
              </compilerArgs>
            </configuration>
          </execution>
          <execution>
            <id>default-testCompile</id>
            <configuration>
              <useModulePath>false</useModulePath>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.5.2</version>
        <configuration>
          <useModulePath>false</useModulePath>
          <runOrder>alphabetical</runOrder>
          <workingDirectory>${root}</workingDirectory>
          <argLine>-Xcheck:jni --enable-native-access=ALL-UNNAMED --add-opens java.base/sun.nio.ch=ALL-UNNAMED</argLine>
          <systemPropertyVariables>
            <junit.jupiter.execution.timeout.default>60 s</junit.jupiter.execution.timeout.default>
            <junit.jupiter.execution.timeout.thread.mode.default>SEPARATE_THREAD</junit.jupiter.execution.timeout.thread.mode.default>
          </systemPropertyVariables>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
        <configuration>
          <archive>
            <manifest>
              <addDefaultImplementationEntries>true</addDefaultImplementationEntries>
            </manifest>
          </archive>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-install-plugin</artifactId>
        <version>3.1.3</version>
      </plugin>
    </plugins>
  </build>
</project>
